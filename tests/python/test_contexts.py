"""Making, closing and leaving contexts."""

import time

import pytest
from support import agreed_error, assert_still_works, fixture_factory, fixture_row, on_ranks

import vqtc

BAD_OPTIONS = [
    ({"memory_limit": "lots"}, vqtc.ArgumentError, "2GiB"),
    ({"memory_limit": 0}, vqtc.ArgumentError, "memory_limit"),
    ({"memory_limit": 2**64 + 4096}, vqtc.LimitError, "memory_limit"),
    ({"threads": 1.5}, vqtc.ArgumentError, "threads"),
    ({"threads": 0}, vqtc.ArgumentError, "threads"),
    ({"timeout": "soon"}, vqtc.ArgumentError, "timeout"),
    ({"timeout": float("nan")}, vqtc.ArgumentError, "timeout"),
    ({"device": "tpu"}, vqtc.UnsupportedError, "cpu"),
    ({"kernel": "fast"}, vqtc.ArgumentError, "portable"),
]


@pytest.mark.parametrize(("options", "kind", "words"), BAD_OPTIONS, ids=str)
def test_bad_options(options, kind, words):
    with pytest.raises(kind, match=words):
        vqtc.Context(**options)


@on_ranks(3)
def test_a_bad_option_on_one_rank_fails_all(comm):
    for options, kind, words in BAD_OPTIONS:
        mine = options if comm.rank == 1 else {}
        error = agreed_error(comm, lambda mine=mine: vqtc.Context(comm, **mine), kind)
        assert error.rank == 1
        assert words in str(error)
    assert_still_works(comm)


@on_ranks(1)
def test_bad_communicators(comm):
    freed = comm.Dup()
    freed.Free()
    for bad in (freed, 0, "world"):
        with pytest.raises(vqtc.ArgumentError, match="comm"):
            vqtc.Context(bad)
        with pytest.raises(vqtc.ArgumentError, match="comm"):
            vqtc.contract(fixture_factory(), fixture_row, comm=bad)


@on_ranks(1, 4)
def test_a_healthy_close(comm):
    context = vqtc.Context(comm, threads=comm.rank + 1)
    info = context.info()
    assert (info.rank, info.ranks, info.threads) == (comm.rank, comm.size, comm.rank + 1)
    assert "MPI" in info.mpi
    assert_still_works(comm, context)
    outcome = context.close()
    assert outcome.clean is True
    assert (outcome.abort_code, outcome.pending, outcome.pending_ranks) == (0, 0, "")
    assert (outcome.stale_acks, outcome.malformed_acks, outcome.transport_error) == (0, 0, "")
    if comm.rank == 0:
        assert outcome.stops_sent == outcome.acknowledged == comm.size - 1
    assert context.close() == outcome
    with pytest.raises(vqtc.StateError):
        vqtc.contract(fixture_factory(comm), fixture_row, comm=context)


@on_ranks(3)
@pytest.mark.parametrize("leaver", [0, 2])
def test_leaving_by_an_exception_tells_the_others(comm, leaver):
    def work():
        with vqtc.Context(comm) as context:
            assert_still_works(comm, context)
            if comm.rank == leaver:
                raise KeyError("no such basis set")
            assert_still_works(comm, context)

    kind = KeyError if comm.rank == leaver else vqtc.AbandonedError
    with pytest.raises(kind, match="no such basis set") as error:
        work()
    assert comm.rank == leaver or error.value.rank == leaver
    assert_still_works(comm)


@on_ranks(3)
@pytest.mark.parametrize("late", [0, 2])
@pytest.mark.parametrize("phase", ["admission", "data"])
def test_a_timeout_names_the_phase_and_the_late_rank(comm, phase, late):
    others = comm.Split(comm.rank == late)

    def wait_for_the_others():
        message = comm.irecv(source=1)
        while not message.test()[0]:
            time.sleep(0.01)

    def provide(p):
        if comm.rank == late and phase == "data":
            wait_for_the_others()
        return fixture_row(p)

    context = vqtc.Context(comm, timeout=0.5)
    if comm.rank == late and phase == "admission":
        wait_for_the_others()
    with pytest.raises(vqtc.FatalError) as error:
        vqtc.contract(fixture_factory(comm), provide, comm=context)
    others.Barrier()
    if comm.rank == 1:
        comm.send(None, late)
    others.Free()
    assert context.close(abort=False).abort_code == 0
    if comm.rank != late:
        assert type(error.value) is vqtc.TimeoutError
        error.match("admission" if phase == "admission" else "data|transfer|clos")
        error.match(rf"ranks? {late}\b")
    assert_still_works(comm)


@on_ranks(2)
def test_a_cached_context_goes_with_its_communicator(comm):
    for _ in range(20):  # MPI reuses the freed handle at once, here for the opposite rank order.
        for order in (comm.rank, -comm.rank):
            child = comm.Split(0, order)
            assert_still_works(child)
            child.Free()


@on_ranks(2)
def test_a_context_outlives_its_communicator(comm):
    child = comm.Dup()
    with vqtc.Context(child) as context:
        child.Free()
        assert_still_works(comm, context)
