"""One of three real ranks is delayed, stopped or killed at each stage of a contraction and close.

A sample runs by default; `make faults` runs all of it.
"""

import os
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

RANKS = 3
VICTIMS = {"coordinator": 0, "worker": 2}
OPERATION_STAGES = ["admission", "produce", "transfer", "consume"]
STAGES = [*OPERATION_STAGES, "READY", "clean-up", "ACK", "barrier"]

TIMEOUT, GRACE, ALLOWANCE = 1.0, 1.5, 2.0
SHORT_DELAY = 0.3
# Past the timeout and its roll call, but inside the grace of the close that follows.
LATE_RETURN = 2.3

VQTC_ERROR_TIMEOUT = 15
HOST_SAW_AN_ERROR = 3

WHOLE_MATRIX = os.environ.get("VQTC_FAULTS") == "all"


def matrix(*sample, stages=STAGES):
    whole = [(stage, victim) for stage in stages for victim in VICTIMS]
    return pytest.mark.parametrize(("stage", "victim"), whole if WHOLE_MATRIX else sample)


@dataclass
class Job:
    status: int
    seconds_after_fault: float
    logs: list[str]

    def said(self, key):
        """By rank, the text after `key: `, or None."""
        return [
            found and found[1]
            for found in (re.search(f"^{key}: (.*)", log, re.M) for log in self.logs)
        ]

    def assert_ended_well(self):
        assert (self.status, self.said("result")[0]) == (0, "right"), self.logs
        assert all(self.said("closed"))

    def assert_timeout_named(self, victim, ranks):
        errors = {self.said("error")[rank] for rank in ranks}
        for error in errors:
            assert error.startswith(f"{VQTC_ERROR_TIMEOUT} {victim} "), self.logs
            assert f"rank {victim} did not answer" in error
        assert not any(self.said("result"))
        return errors


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


@pytest.fixture
def strike(mpiexec, program, tmp_path, record_property):
    """Runs one job, and checks what must hold after any fault."""

    def logs():
        return [path.read_text() for path in sorted(tmp_path.glob("[0-9]"))]

    def survivors():
        return list(filter(is_running, map(int, re.findall(r"^pid: (\d+)", "".join(logs()), re.M))))

    def run(stage, victim, fault, *, bounded=True, timeout=30):
        grace = str(GRACE) if bounded else ""
        env = {"VQTC_SHUTDOWN_GRACE_SEC": grace, "VQTC_FINALIZE_GRACE_SEC": grace}
        arguments = tmp_path, TIMEOUT if bounded else 0, VICTIMS[victim], stage, fault
        process = mpiexec(
            RANKS, program("tests/faults/stage"), *arguments, env=env, timeout=timeout, check=False
        )
        struck = re.search(r"^struck: (.*)", "".join(logs()), re.M)
        assert struck, f"the victim never reached that stage\n{logs()}\n{process.stderr}"
        while survivors() and time.monotonic() < float(struck[1]) + TIMEOUT + GRACE + ALLOWANCE:
            time.sleep(0.01)
        job = Job(process.returncode, time.monotonic() - float(struck[1]), logs())
        record_property("outcome", f"exit {job.status} after {job.seconds_after_fault:.1f} s")
        assert not survivors()
        assert "wrong" not in job.said("result")
        if bounded:
            deadline = GRACE + (TIMEOUT if stage in OPERATION_STAGES else 0)
            assert job.seconds_after_fault <= deadline + ALLOWANCE, job.logs
        return job

    yield run
    for pid in survivors():
        os.kill(pid, signal.SIGKILL)


@matrix(("transfer", "worker"), ("ACK", "coordinator"))
def test_short_delay(strike, stage, victim):
    strike(stage, victim, SHORT_DELAY).assert_ended_well()


@matrix(("READY", "worker"))
def test_delay_under_defaults(strike, stage, victim):
    strike(stage, victim, LATE_RETURN, bounded=False).assert_ended_well()


@matrix(("produce", "worker"), stages=OPERATION_STAGES)
def test_late_return(strike, stage, victim):
    job = strike(stage, victim, LATE_RETURN)
    job.assert_timeout_named(VICTIMS[victim], range(RANKS))
    assert job.status == HOST_SAW_AN_ERROR
    assert all(job.said("closed")), job.logs


@matrix(("consume", "worker"), ("ACK", "coordinator"), ("barrier", "worker"))
def test_stop(strike, stage, victim):
    job, culprit = strike(stage, victim, "stop"), VICTIMS[victim]
    if stage in OPERATION_STAGES:
        job.assert_timeout_named(culprit, set(range(RANKS)) - {culprit})
    else:
        assert job.said("result")[0] == "right"
    complaint = (
        "the final barrier" if stage == "barrier" else f"rank {culprit} did not .* the close"
    )
    assert re.search(complaint, "".join(job.logs)), job.logs
    assert job.status == (71 if stage == "barrier" else 70)


@matrix(("transfer", "worker"), ("clean-up", "coordinator"))
def test_kill(strike, stage, victim):
    job = strike(stage, victim, "kill")
    assert job.status != 0
    assert job.said("result")[0] == (None if stage in OPERATION_STAGES else "right")


if WHOLE_MATRIX:

    @pytest.mark.parametrize(("stage", "seconds"), [("admission", 62), ("READY", 123)])
    def test_defaults_warn_and_outwait_the_grace(strike, stage, seconds):
        job = strike(stage, "worker", seconds, bounded=False, timeout=seconds + 30)
        job.assert_ended_well()
        assert len(re.findall(r"has waited 60 s in .* for rank 2", job.logs[0])) == 1
