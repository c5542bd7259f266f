"""Operands that are provided, and results that are taken, in slabs."""

import functools
import random
import re
import tracemalloc

import h5py
import numpy as np
import pytest
from einsum_cases import filled, random_case, wide_floats
from support import agreed_error, assert_same_bits, on_ranks

import vqtc

A, B = filled(wide_floats, (700, 5, 6)), filled(wide_floats, (700, 6, 4), np.complex128)
PRODUCT = "Pia,Paj->ij"


class Provider:
    """Serves an array from one buffer, which it spoils at each request, and notes the requests."""

    def __init__(self, array, axis=0):
        self.array, self.axis, self.requests, self.latest = array, axis, [], np.empty(0)

    def __call__(self, indices):
        self.requests.append(indices)
        self.latest[...] = np.nan
        self.latest = np.take(self.array, indices, self.axis)
        return self.latest

    def stream(self, context, **options):
        return context.stream(self.array.shape, self.array.dtype, self.axis, self, **options)


def collected(comm, slabs, axis):
    """Joins the slabs that all ranks were given."""
    everyones = sorted((s for own in comm.allgather(slabs) for s in own), key=lambda s: s[0].start)
    assert [i for indices, _ in everyones for i in indices] == list(range(everyones[-1][0].stop))
    return np.concatenate([slab for _, slab in everyones], axis)


@on_ranks(1, 2, 3, 4, 7)
def test_random_einsums_on_streams_have_the_resident_bits(comm):
    with vqtc.Context(comm) as context:
        for number in range(comm.size, 90, 3):
            case = random_case(f"streams {number}", wide_floats, most=20_000)
            rng, streams = random.Random(f"{number} {comm.size}"), {}
            for array in case.arrays:
                if array.ndim and rng.random() < 0.8:
                    options = {
                        "max_slab": rng.choice([None, 3, 40]),
                        "block": rng.choice([None, 8]),
                    }
                    provider = Provider(array, rng.randrange(array.ndim))
                    streams[id(array)] = provider.stream(context, **options)
            options = {"alpha": case.alpha.real, "summation": case.summation, "order": case.order}
            resident, streamed = (
                [vqtc.conj(x) if c else x for x, c in zip(operands, case.conjugate, strict=True)]
                for operands in (case.arrays, [streams.get(id(a), a) for a in case.arrays])
            )
            expected = np.asarray(vqtc.einsum(case.subscripts, *resident, **options))
            if expected.size > 1 and rng.random() < 0.5:
                slabs, axis = [], rng.randrange(expected.ndim)
                sink = vqtc.Sink(lambda *slab, slabs=slabs: slabs.append(slab), axis, max_slab=9)
                context.einsum(case.subscripts, *streamed, out=sink, **options)
                found = collected(comm, slabs, axis)
            else:
                found = np.asarray(context.einsum(case.subscripts, *streamed, **options))
            assert_same_bits(found, expected, case)


@on_ranks(1, 2, 3)
@pytest.mark.parametrize("summation", ["pairwise", "compensated"])
def test_a_single_pass_asks_for_each_own_index_once_and_in_order(comm, summation):
    weights = filled(wide_floats, 700)
    with vqtc.Context(comm) as context:
        for subscripts, operands in [
            (PRODUCT, (A, B)),
            ("Pia,Paj->Pij", (A, B)),
            ("Paj,Pak->jk", (B, B)),
            ("Pia,P,Pja->ij", (A, weights, A)),
        ]:
            providers = {id(x): Provider(x) for x in operands if x.ndim > 1}
            streams = {
                key: p.stream(context, single_pass=True, max_slab=50)
                for key, p in providers.items()
            }
            call = functools.partial(
                context.einsum,
                subscripts,
                *(streams.get(id(x), x) for x in operands),
                summation=summation,
            )
            assert_same_bits(call(), vqtc.einsum(subscripts, *operands, summation=summation))
            for provider in providers.values():
                asked = [index for indices in provider.requests for index in indices]
                assert asked == list(np.array_split(range(700), comm.size)[comm.rank])
            assert "read already" in str(agreed_error(comm, call, vqtc.StateError))


@on_ranks(2, 3)
def test_a_replayable_stream_is_read_once_where_it_can_be(comm):
    rows = filled(wide_floats, (1300, 300))
    with vqtc.Context(comm) as context:
        provider = Provider(rows)
        plan = context.plan("km,k->m", stream := provider.stream(context), rows[:, 0])
        assert "relaying" in plan.census().route
        assert_same_bits(plan(stream, rows[:, 0]), vqtc.einsum("km,k->m", rows, rows[:, 0]))
    asked = sorted(index for indices in provider.requests for index in indices)
    assert asked == list(np.array_split(range(1300), comm.size)[comm.rank])


@on_ranks(1, 3)
def test_a_single_pass_out_of_order_is_refused_with_the_order_that_works(comm):
    with vqtc.Context(comm) as context:
        for subscripts, other in [(PRODUCT, B), ("Pia,j->ij", B[0, 0]), ("Pia,P->i", A[:, 0, 0])]:
            provider = Provider(A, axis=2)
            stream = provider.stream(context, single_pass=True)
            call = functools.partial(context.einsum, subscripts, stream, other)
            if subscripts != "Pia,P->i":  # There, a is summed on its own.
                refusal = agreed_error(comm, call, vqtc.UnsupportedError)
                assert not provider.requests
                call = functools.partial(call, order=re.search(r'order="(\w+)"', str(refusal))[1])
            assert_same_bits(call(), vqtc.einsum(subscripts, A, other, **call.keywords))
        stream = Provider(A).stream(context, single_pass=True)
        twice = functools.partial(context.einsum, "Pia,Qia->PQ", stream, stream)
        assert "replayable" in str(agreed_error(comm, twice, vqtc.UnsupportedError))


@on_ranks(1, 3)
@pytest.mark.parametrize(
    ("spoil", "text"),
    [
        (lambda slab: 1 / 0, "ZeroDivisionError"),
        (lambda slab: slab[:, 1:], "must have"),
        (lambda slab: slab * 1j, "the stream is real"),
        (lambda slab: None, "array of numbers"),
    ],
)
def test_a_failing_provider_leaves_out_as_it_was(comm, spoil, text):
    def provider(indices):
        return spoil(A[indices]) if 699 in indices else A[indices]

    with vqtc.Context(comm) as context:
        out = np.ones((700, 5, 4), complex)
        stream = context.stream(A.shape, provider=provider, max_slab=20)
        call = functools.partial(context.einsum, "Pia,Paj->Pij", stream, B, out=out, beta=2)
        failure = agreed_error(comm, call, vqtc.ProviderError)
        assert failure.rank == comm.size - 1
        assert text in str(failure)
        assert (failure.__cause__ is not None) == (comm.rank == failure.rank)
        assert (out == 1).all()
        assert context.info().held_bytes == 0
        assert_same_bits(context.einsum(PRODUCT, A, B), vqtc.einsum(PRODUCT, A, B))


@on_ranks(1, 3)
def test_a_failed_call_reports_the_slabs_that_it_delivered(comm):
    result = np.full((700, 5, 4), np.nan, complex)

    def consumer(indices, slab):
        if 650 in indices:
            raise OSError("the disk is full")
        result[indices] = slab

    with vqtc.Context(comm) as context:
        sink = vqtc.Sink(consumer, "P", max_slab=16)
        stream = Provider(A).stream(context, single_pass=True)
        call = functools.partial(context.einsum, "Pia,Paj->Pij", stream, B, out=sink)
        assert "disk is full" in str(agreed_error(comm, call, vqtc.ProviderError))
    (delivered,) = sink.delivered
    assert list(np.flatnonzero(~np.isnan(result[:, 0, 0]))) == list(delivered)
    assert_same_bits(result[delivered], vqtc.einsum("Pia,Paj->Pij", A, B)[delivered])


def test_an_interrupt_in_a_callback_stays_an_interrupt():
    def interrupted(*_):
        raise KeyboardInterrupt

    with vqtc.Context() as context:
        with pytest.raises(KeyboardInterrupt):
            context.einsum("i->", context.stream(5, provider=interrupted))
        with pytest.raises(KeyboardInterrupt):
            context.einsum("Pia->Pi", A, out=vqtc.Sink(interrupted))


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "i2", "c16"])
@pytest.mark.parametrize("axis", [0, -1])
def test_memory_maps_and_hdf5_data_sets_are_providers_and_consumers(tmp_path, dtype, axis):
    values = np.random.default_rng(0).integers(-99, 99, A.shape).astype(dtype)
    expected = vqtc.einsum("Pia,Paj->Pij", values, B)
    values.tofile(tmp_path / "in")
    with vqtc.Context() as context, h5py.File(tmp_path / "file.h5", "w") as file:
        for source, target in [
            (
                np.memmap(tmp_path / "in", dtype, "r", shape=A.shape),
                np.memmap(tmp_path / "out", complex, "w+", shape=expected.shape),
            ),
            (
                file.create_dataset("in", data=values, compression="gzip"),
                file.create_dataset("out", expected.shape, complex),
            ),
        ]:
            stream = context.stream(provider=source, split=axis, max_slab=99)
            sink = vqtc.einsum("Pia,Paj->Pij", stream, B, out=vqtc.Sink(target, axis, max_slab=99))
            assert sink.delivered == [range(expected.shape[axis])]
            assert_same_bits(np.asarray(target), expected)


def test_a_sink_may_overwrite_only_a_single_pass_along_its_own_axis(tmp_path):
    start = filled(wide_floats, (90, 90))
    start.tofile(tmp_path / "square")
    mapped, again = (np.memmap(tmp_path / "square", float, "r+", shape=(90, 90)) for _ in "ab")
    with vqtc.Context() as context, h5py.File(tmp_path / "file.h5", "w") as file:
        file["square"] = start
        stream = functools.partial(context.stream, max_slab=7)
        for operand, target in [
            (mapped, mapped[::-1]),
            (mapped, again),
            (stream(provider=mapped), mapped),
            (stream(provider=mapped, single_pass=True), mapped.T),
            (stream(provider=file["square"], split=1, single_pass=True), file["square"]),
        ]:
            with pytest.raises(vqtc.ArgumentError, match="overlaps an operand"):
                context.einsum("ij->ji", operand, out=vqtc.Sink(target))
        for source, target in [(mapped, mapped), (file["square"], file["square"])]:
            operand = stream(provider=source, single_pass=True)
            context.einsum("ij,jk->ik", operand, start, out=vqtc.Sink(target, max_slab=7))
            assert_same_bits(np.asarray(target), vqtc.einsum("ij,jk->ik", start, start))


@pytest.mark.parametrize("room", [50, 700, 1000])
def test_two_providers_may_share_a_scratch_array(room):
    scratch = np.empty((room, 5, 6))

    def provider(factor, indices):
        return np.multiply(A[indices], factor, out=scratch[: len(indices)])

    with vqtc.Context() as context:
        left, right = (
            context.stream(A.shape, provider=functools.partial(provider, factor), max_slab=50)
            for factor in (1, 2)
        )
        found = context.einsum("Pia,Pja->ij", left, right)
    assert_same_bits(found, vqtc.einsum("Pia,Pja->ij", A, 2 * A))


def test_wrong_streams_and_sinks_say_what_is_wrong():
    with vqtc.Context() as context:
        stream = functools.partial(context.stream, A.shape)
        copy = functools.partial(context.einsum, "Pia->Pia", A)
        for call, text in [
            (lambda: stream(), "provider must be"),
            (lambda: context.stream(provider=print), "needs shape="),
            (lambda: copy(out=print), "in a vqtc.Sink"),
            (lambda: stream(provider=A[1:]), "must have"),
            (lambda: stream(provider=A, split=3), "axis 3"),
            (lambda: stream(provider=A, split=None), "one axis"),
            (lambda: stream(provider=A, max_slab=0), "at least 1"),
            (lambda: stream("real", provider=A), "dtype"),
            (lambda: copy(out=vqtc.Sink(np.empty(3))), "must have"),
            (lambda: copy(out=vqtc.Sink(np.empty(A.shape, "f4"))), "float32"),
            (lambda: copy(out=vqtc.Sink(print, "x")), "its labels"),
            (lambda: copy(out=vqtc.Sink(print), beta=1), "beta"),
            (lambda: copy(out=vqtc.Sink(print), alpha=1j), "alpha"),
            (lambda: copy(out=vqtc.Sink(print), root=0), "own placement"),
            (lambda: copy(out=vqtc.Sink(None)), "no consumer"),
            (lambda: context.plan("Pia->", A)(stream(provider=A)), "plan is for"),
        ]:
            with pytest.raises(vqtc.ArgumentError, match=text):
                call()


def test_neither_the_operand_nor_the_result_is_ever_whole():
    rows, matrix, total = 40_000, np.eye(128), []
    with vqtc.Context(memory_limit="4 MB") as context:
        stream = context.stream(
            (rows, 128), provider=lambda indices: np.ones((len(indices), 128)), single_pass=True
        )
        sink = vqtc.Sink(lambda _, slab: total.append(slab.sum()))
        tracemalloc.start()
        context.einsum("ij,jk->ik", stream, matrix, out=sink)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert sum(total) == rows * 128
    assert peak < 4e6


@on_ranks(1, 2)
def test_the_four_index_transformation_of_pyscf_integrals_under_a_tenth_of_their_size(comm):
    from pyscf import ao2mo, gto

    molecule = gto.M(atom="O 0 0 0; H 0 .757 .587; H 0 -.757 .587", basis="cc-pvtz", verbose=0)
    size, starts, shells = molecule.nao, molecule.ao_loc, molecule.nbas
    orbitals = np.linalg.qr(np.random.default_rng(0).standard_normal((size, size)))[0]
    occupied, virtual = orbitals[:, :5], orbitals[:, 5:]
    packed = molecule.intor("int2e", aosym="s8")

    def computed(indices):
        first, end = np.searchsorted(starts, [indices[0], indices[-1]], "right")
        block = molecule.intor("int2e", shls_slice=(first - 1, end, *[0, shells] * 3))
        return block[indices.start - starts[first - 1] :][: len(indices)]

    with vqtc.Context(comm, memory_limit=size**4 * 8 // 10) as context:
        integrals = context.stream((size,) * 4, provider=computed, single_pass=True)
        coefficients = occupied, virtual, occupied, virtual
        found = context.einsum("pqrs,pi,qa,rj,sb->iajb", integrals, *coefficients)
        assert np.abs(found.ravel() - ao2mo.general(packed, coefficients).ravel()).max() < 1e-10

        # All orbitals: the result is as large as the integrals, so it is streamed too.
        expected, errors = ao2mo.restore(1, ao2mo.full(packed, orbitals), size), []
        integrals = context.stream((size,) * 4, provider=ao2mo.restore(1, packed, size))
        sink = vqtc.Sink(lambda at, slab: errors.append(abs(slab - expected[..., at]).max()), "l")
        context.einsum("pqrs,pi,qj,rk,sl->ijkl", integrals, *[orbitals] * 4, out=sink)
        assert max(errors) < 1e-10
        assert comm.allreduce(sum(map(len, sink.delivered))) == size
