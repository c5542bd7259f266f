"""Plans: running them again, what they print, and the memory that they promise."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from einsum_cases import filled, small_integers
from numpy.testing import assert_array_equal
from support import agreed_error, on_ranks

import vqtc
from vqtc.__main__ import main

WHOLE = filled(small_integers, (600, 20, 7), np.complex128)
EXCHANGE = "Pmi,Pni->mn"
EXPECTED = np.einsum(EXCHANGE, WHOLE.conj(), WHOLE)


def in_slabs(comm, context, array=WHOLE, axis=0):
    return context.tensor(np.array_split(array, comm.size, axis)[comm.rank].copy(), split=axis)


@on_ranks(1, 3)
def test_a_plan_runs_on_new_data(comm):
    with vqtc.Context(comm) as context:
        first, second = in_slabs(comm, context), in_slabs(comm, context, 2 * WHOLE)
        plan = context.plan(EXCHANGE, vqtc.conj(first), first)
        assert plan.shape == plan.local_shape == (20, 20)
        out = plan(vqtc.conj(first), first)
        assert_array_equal(out, EXPECTED)
        assert_array_equal(plan(vqtc.conj(first), second), 2 * EXPECTED)
        first.local[...] *= 3
        assert plan(vqtc.conj(first), first, out=out, alpha=1j, beta=2) is out
        assert_array_equal(out, (2 + 9j) * EXPECTED)


@on_ranks(2)
def test_a_plan_refuses_other_operands(comm):
    with vqtc.Context(comm) as context:
        tensor, other = in_slabs(comm, context), in_slabs(comm, context, axis=1)
        real, split_out = in_slabs(comm, context, WHOLE.real), in_slabs(comm, context, EXPECTED)
        plan = context.plan(EXCHANGE, tensor, tensor)
        for operands, out, text in [
            ((tensor, other), None, "operand 1 is .* axis 1 .* axis 0"),
            ((tensor, WHOLE), None, "replicated"),
            ((real, tensor), None, "operand 0 is float64"),
            ((vqtc.conj(tensor), tensor), None, "without vqtc.conj"),
            ((tensor,), None, "2 operands"),
            ((tensor, tensor), split_out, "out is .* split .* replicated"),
        ]:
            if comm.rank == 0:
                operands, out = (tensor, tensor), None
            with pytest.raises(vqtc.ArgumentError, match=f"rank 1.*{text}"):
                plan(*operands, out=out)


@on_ranks(2)
def test_a_plain_array_is_compared_even_if_the_plan_had_a_checked_one(comm):
    with vqtc.Context(comm) as context:
        plan = context.plan("Pmi->m", context.tensor(WHOLE))
        assert_array_equal(plan(WHOLE), WHOLE.sum((0, 2)))
        agreed_error(comm, lambda: plan(WHOLE + comm.rank), vqtc.DisagreementError)


PLACED = {
    "long sum": (EXCHANGE, 0, {"root": 1}),
    "misaligned": (EXCHANGE, 1, {}),
    "summed in one": ("Pmi,Pnj->mn", 0, {"split": "n"}),
    "large output": ("Pmi,Qmi->PQ", 2, {"split": "Q", "block": 16}),
}


@on_ranks(3)
@pytest.mark.parametrize("name", PLACED)
@pytest.mark.parametrize("given", [False, True], ids=["new", "out"])
def test_the_exact_limit_runs_and_one_byte_less_is_refused(comm, name, given):
    subscripts, axis, where = PLACED[name]
    with vqtc.Context(comm) as context:
        operands = in_slabs(comm, context), in_slabs(comm, context, axis=axis)
        shape = context.plan(subscripts, *operands, **where).local_shape
        out = np.full(shape, 7j) if given and shape else None
        plan = context.plan(subscripts, *operands, out=out, **where)
        least = comm.allgather(plan.required_bytes)
        for short in range(3):
            limit = least[comm.rank] - (comm.rank == short)
            error = agreed_error(
                comm,
                lambda limit=limit: plan(*operands, out=out, memory_limit=limit),
                vqtc.AdmissionError,
            )
            assert (error.rank, error.required_bytes) == (short, least[short])
            assert error.cap == least[short] - 1
            assert out is None or (out == 7j).all()
        result, report = plan(*operands, out=out, memory_limit=least[comm.rank], report=True)
        assert report.peak_bytes == report.census_bytes == least[comm.rank]
        found = result.to_numpy() if isinstance(result, vqtc.Tensor) else result
        assert found is None or np.array_equal(
            found, np.einsum(subscripts, WHOLE, WHOLE, optimize=True)
        )
        assert context.info().held_bytes == 0


@on_ranks(3)
@pytest.mark.parametrize("name", PLACED)
def test_a_run_does_what_its_census_says(comm, name):
    subscripts, axis, where = PLACED[name]
    with vqtc.Context(comm, threads=2) as context:
        operands = in_slabs(comm, context), in_slabs(comm, context, axis=axis)
        plan = context.plan(subscripts, *operands, **where)
        census, (_, report) = plan.census(), plan(*operands, report=True)
    assert report.peak_bytes == census.census_bytes <= plan.preferred_bytes
    assert (
        sum(int(line.rpartition(": ")[2]) for line in census.census.splitlines())
        == report.peak_bytes
    )
    assert census.route.endswith(report.route)
    assert census.operand_bytes == sum(operand.local.nbytes for operand in operands)
    assert (report.sent_bytes, report.received_bytes) == (census.sent_bytes, census.received_bytes)
    for fact in (
        subscripts,
        census.route,
        f"sent: {census.sent_bytes} ",
        *census.census.splitlines(),
    ):
        assert fact in str(plan)


@on_ranks(2)
def test_the_contexts_limit_holds_whatever_the_call_says(comm):
    with vqtc.Context(comm, memory_limit=[None, "1MiB"][comm.rank]) as context:
        line = context.tensor(np.ones(500), split=0)
        for limit in (None, "1GiB"):
            error = agreed_error(
                comm,
                lambda limit=limit: context.einsum("i,j", line, line, memory_limit=limit),
                vqtc.AdmissionError,
            )
            assert (error.rank, error.cap) == (1, 1 << 20)
        assert context.plan("i,j", line, line).census().fits == (comm.rank == 0)


@on_ranks(2)
def test_a_result_that_one_rank_cannot_allocate_fails_all(comm):
    with vqtc.Context(comm) as context:
        line = context.tensor(np.broadcast_to(1.0, 1 << 23), split=0)
        error = agreed_error(
            comm, lambda: context.einsum("i,j", line, line, root=1), vqtc.AdmissionError
        )
        assert error.rank == 1
        assert context.einsum("i->", line) == 1 << 24


HUGE = ["census", "ki,kj->ij", "i=j=17408", "k=3473408", "--ranks", "1000", "-m", "1GiB"]


def census(capsys, *arguments):
    main([*arguments, "--json"])
    return json.loads(capsys.readouterr().out)


def test_the_census_command_says_what_is_needed_and_what_is_missing(capsys, python_env):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vqtc", *HUGE],
        env=os.environ | python_env,
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert "mpi4py" not in done.stderr
    answer = census(capsys, *HUGE)
    assert (answer["fits"], answer["fewest_ranks"]) == (False, None)
    assert answer["required_bytes"] > 8 * 17408**2
    assert f"required: {answer['required_bytes']} bytes" in done.stdout
    assert f"missing: {answer['required_bytes'] - (1 << 30)} bytes" in done.stdout
    assert "split the output" in done.stdout


@pytest.mark.parametrize("output", ["i", "ij", "ij:128"])
def test_the_census_command_finds_the_fewest_ranks(capsys, output):
    job = [*HUGE, "--output", output, "-m", "100MiB"]
    answer = census(capsys, *job)
    fewest = answer["fewest_ranks"]
    assert answer["fits"]
    assert 8 * 17408**2 / (100 << 20) < fewest < 1000
    assert census(capsys, *job, "--ranks", str(fewest))["fits"]
    assert not census(capsys, *job, "--ranks", str(fewest - 1))["fits"]


@on_ranks(4)
def test_the_census_command_agrees_with_a_real_plan(comm, capsys):
    with vqtc.Context(comm, threads=2) as context:
        tensor = in_slabs(comm, context)
        real = context.plan(EXCHANGE, tensor, tensor, split="mn", grid=(2, 2), block=3).census()
    job = f"census {EXCHANGE} P=6e2 m=n=20,i=7 -n 4 --threads 2 --dtype complex128 --same"
    answer = census(capsys, *job.split(), "--output", "mn:3", "--rank", str(comm.rank))
    assert answer == vars(real) | {"ranks": 4, "fewest_ranks": None}


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("ik,kj i=2 k=3", "no extent for j"),
        ("ik i=k=j=2", "have no j"),
        ("i i=two", "k=1e8"),
        ("i i=9e30", "limit"),
        ("...i i=2", "letters"),
        ("i->j i=2", "'j'"),
        ("i i=2 -n 0", "--ranks"),
        ("i i=2 -m lots", "GiB"),
        ("i i=2 --operands j", "cannot be split"),
        ("i i=2 --operands i i", "one for each"),
        ("i i=2 --output everywhere", "replicated, root"),
        ("ij i=j=2 -n 4 --output ij --grid 3 3", "too few"),
        ("i i=2 --dtype float32", "float64 or complex128"),
        ("i,j i=2 j=3 --same", "--same"),
    ],
)
def test_the_census_command_refuses_nonsense(capsys, arguments, text):
    with pytest.raises(SystemExit) as stopped:
        main(["census", *arguments.split()])
    out, err = capsys.readouterr()
    assert (stopped.value.code, out) == (2, "")
    assert text in err


@pytest.mark.parametrize(
    "job",
    [
        "ij->ij i=j=11585 -n 2 --operands replicated --output i:64",
        "ik,kj->ij i=j=k=8192 -n 8 --threads 2 --operands k root --output i:64",
        "ijab,ijba-> i=j=40 a=b=205 -n 64 --operands jb:64 replicated",
        "ij,ji-> i=j=8192 -n 64 --operands i j",
        "Pmi,mn->Pni P=4000 m=n=400 i=84 -n 2 --threads 4 --operands i n:1 --output P:1",
    ],
)
def test_awkward_placements_of_a_gibibyte_take_at_most_64_mib(capsys, job):
    assert census(capsys, "census", *job.split(), "--out")["census_bytes"] <= 64 << 20


@pytest.mark.parametrize(
    "job",
    [
        "Pia,Pjb->ijab P=1000 i=j=20 a=b=200 --output i -n 12",
        "Pia,Pjb->ijab P=1000 i=j=20 a=b=200 --output i -n 1000",
        "Pia,Pjb->ijab P=3000 i=j=70 a=b=700 --output ij -n 140",
    ],
)
def test_the_fewest_ranks_are_no_more_than_a_number_that_fits(capsys, job):
    limit = census(capsys, "census", *job.split())["required_bytes"]
    answer = census(capsys, "census", *job.split(), "-m", str(limit))
    assert answer["fewest_ranks"] <= answer["ranks"]


def test_other_columns_of_an_operands_array_cost_nothing_more_as_out():
    left, right = np.hsplit(filled(small_integers, (300, 600)), 2)
    with vqtc.Context() as context:
        plan = context.plan("ij->ji", left, out=right)
        plan(left, out=right, memory_limit=plan.required_bytes)
    assert_array_equal(right, left.T)


def test_a_refusal_counts_the_copy_for_an_overlapping_out():
    square = filled(small_integers, (300, 300))
    expected = square.T.copy()
    with pytest.raises(vqtc.AdmissionError) as refused:
        vqtc.einsum("ij->ji", square, out=square, memory_limit=1)
    vqtc.einsum("ij->ji", square, out=square, memory_limit=refused.value.required_bytes)
    assert_array_equal(square, expected)
