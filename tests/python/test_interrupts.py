"""Ctrl-C and other signals during a call."""

import contextlib
import gc
import os
import random
import signal
import sys
import threading
import time

import numpy as np
import pytest
from support import T, assert_still_works, fixture_factory, fixture_row, on_ranks

import vqtc

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextlib.contextmanager
def stopped_by_ctrl_c():
    sent = []

    def press():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(0.15, press)
    with handling(signal.SIGINT, signal.default_int_handler):
        timer.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                yield
        finally:
            timer.cancel()
    assert time.monotonic() - sent[0] < 1


def endless(comm=None, rank=0, ranks=1, columns=300, provide_rows=None, **options):
    """A contraction that would take days, nearly all of them in the library."""
    operation = vqtc.Operation(1 << 36, columns, columns, ranks, dtype=float, **options)
    give_up = time.monotonic() + 20

    def ones(rows):
        assert time.monotonic() < give_up, "the interruption was lost"
        return [np.broadcast_to(1.0, (len(rows), columns))] * 2

    return vqtc.contract(
        lambda: vqtc.Session(operation, rank), provide_rows=provide_rows or ones, comm=comm
    )


@pytest.mark.parametrize("summation", ["compensated", "pairwise"])
def test_ctrl_c_in_the_library(summation):
    with stopped_by_ctrl_c():
        endless(columns=2000, summation=summation)


def test_ctrl_c_in_a_slow_provider():
    with stopped_by_ctrl_c():
        endless(provide_rows=lambda rows: time.sleep(30))


@on_ranks(3)
@pytest.mark.parametrize("where", ["library", "provider", "waiting", "factory"])
def test_ctrl_c_on_one_rank(comm, where):
    def call():
        slow = comm.rank == 1 and where == "provider"
        if comm.rank == 1 and where == "factory":
            vqtc.contract(lambda: time.sleep(30), comm=comm)
        # A rank without rows is only ever called through the poll.
        owners = [1 << 35, 0, 1 << 35] if where == "waiting" else "block"
        provider = (lambda rows: time.sleep(30)) if slow else None
        endless(comm, comm.rank, 3, 100, provider, owners=owners, summation="pairwise")

    assert_still_works(comm)
    if comm.rank == 1:
        with stopped_by_ctrl_c():
            call()
    else:
        with pytest.raises(vqtc.CancelledError) as error:
            call()
        assert error.value.rank == 1
    assert_still_works(comm)


@on_ranks(1, 3)
def test_ctrl_c_in_an_einsum(comm):
    with vqtc.Context(comm) as context:
        tensor = context.tensor(np.broadcast_to(1.0, (1 << 28, 500)), split=0)
        with stopped_by_ctrl_c() if comm.rank == 0 else pytest.raises(vqtc.CancelledError):
            context.einsum("ki,kj->ij", tensor, tensor, root=comm.size - 1)
        assert context.einsum("i,i", [1, 2], [3, 4]) == 11


def test_a_signal_never_leaves_out_half_written():
    ones, out = np.broadcast_to(1.0, (20_000, 500)), np.zeros((500, 500))
    with handling(signal.SIGALRM, signal.default_int_handler):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            vqtc.einsum("ki,kj->ij", ones, ones, out=out, threads=1)
            time.sleep(10)
    assert set(out.flat) in ({0}, {20_000})


def test_a_handler_that_does_not_raise_runs_and_stops_nothing():
    seen = []

    def provide(p):
        os.kill(os.getpid(), signal.SIGINT)
        while len(seen) <= p:
            time.sleep(0.001)
        return fixture_row(p)

    with handling(signal.SIGINT, lambda number, frame: seen.append(number)):
        assert np.array_equal(vqtc.contract(fixture_factory(), provide).array, T)
    assert seen == [signal.SIGINT] * 3


@pytest.mark.parametrize("calls", ["one long", "many short"])
def test_no_exception_from_a_handler_is_lost(capfd, calls):
    """The alarm lands anywhere: the factory, a callback's start, the library or a finalizer."""

    class Alarm(Exception):
        pass

    def ring(number, frame):
        raise Alarm

    def call(delay):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            if calls == "one long":
                endless(context, columns=24, summation="pairwise")
            for _ in range(100_000):
                vqtc.contract(fixture_factory(), fixture_row, comm=context)
        except vqtc.Error as error:
            return error.__cause__
        except Alarm as alarm:
            return alarm

    gc.collect()  # An alarm that lands in the finalizer of an earlier test's garbage is lost.
    delays, hook = random.Random(1), sys.unraisablehook
    with handling(signal.SIGALRM, ring), vqtc.Context(threads=1) as context:
        for _ in range(200):
            assert isinstance(call(delays.uniform(3e-4, 3e-3)), Alarm)
            assert sys.unraisablehook is hook
            assert context.info().held_bytes == 0
    assert capfd.readouterr() == ("", "")


def test_the_host_still_hears_of_its_own_unraisable_exceptions(monkeypatch):
    class Noisy:
        def __del__(self):
            raise OSError("from a finalizer")

    def provide(p):
        Noisy()
        return fixture_row(p)

    heard = []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: heard.append(str(event.exc_value)))
    assert np.array_equal(vqtc.contract(fixture_factory(), provide).array, T)
    assert heard == ["from a finalizer"] * 3


def test_system_exit_in_a_provider_exits():
    with pytest.raises(SystemExit, match="3"):
        vqtc.contract(fixture_factory(), lambda p: sys.exit(3))


@on_ranks(2)
def test_ctrl_c_while_a_replicated_array_is_compared(comm):
    huge = np.broadcast_to(1.0, (1 << 22, 1 << 22))
    with vqtc.Context(comm) as context:
        for call in (context.tensor, lambda array: context.einsum("ij->", array)):
            with stopped_by_ctrl_c():
                call(huge)
        assert context.einsum("i,i", [1, 2], [3, 4]) == 11
