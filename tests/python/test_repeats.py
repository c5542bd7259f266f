"""A small call is remembered. Whatever differs in the next one must still count."""

import numpy as np
import pytest
from support import agreed_error, assert_same_bits, on_ranks

import vqtc
from vqtc._arrays import address_of

RANDOM = np.random.default_rng(8)


def integers(*shape):
    return RANDOM.integers(-9, 10, shape).astype(float)


def learnt(*arguments, **keywords):
    for _ in range(2):
        vqtc.einsum(*arguments, **keywords)


def test_an_arrays_address():
    for array in (np.ones(()), np.ones((3, 4))[::-1, 1:], np.frombuffer(bytes(24), offset=8)):
        assert address_of(array) == array.ctypes.data


def test_each_call_has_its_own_values_layouts_and_result():
    layouts = [
        np.asarray,
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        np.complex128,
        np.int32,
    ]
    made = []
    for _ in range(300):
        left, right = (layouts[RANDOM.integers(len(layouts))](integers(5, 5)) for _ in range(2))
        right = left if RANDOM.integers(3) == 0 else right
        made.append((vqtc.einsum("ki,kj->ij", left, right), left.T @ right))
    assert all(np.array_equal(found, expected) for found, expected in made)


def test_an_out_that_now_overlaps_an_operand():
    left, right = integers(40, 300), integers(300, 300)
    learnt("ik,kj->ij", left, right, out=np.empty((40, 300)))
    expected = left @ right
    assert vqtc.einsum("ik,kj->ij", left, right, out=left) is left
    assert np.array_equal(left, expected)


def test_an_array_that_is_now_misaligned_or_read_only():
    vector, out = integers(6), np.zeros(6)
    learnt("i,i->i", vector, vector, out=out)
    odd = np.frombuffer(bytearray(49), offset=1)
    odd[:] = vector + 1
    assert np.array_equal(vqtc.einsum("i,i->i", odd, vector, out=out), odd * vector)
    out.flags.writeable = False
    with pytest.raises(vqtc.ArgumentError, match="read-only"):
        vqtc.einsum("i,i->i", vector, vector, out=out)


def test_settings_that_are_equal_but_not_the_same():
    ones = np.ones(3)
    for alpha in (1, 1.0, 1 + 0j, 0.0, -0.0, 2, 3.5, 2 - 1j) * 2:
        assert_same_bits(vqtc.einsum("i,i->i", ones, ones, alpha=alpha), alpha * ones)
    for beta in (0.0, 2.0, -3.0):
        assert vqtc.einsum("i,i->", ones, ones, out=np.ones(()), beta=beta) == 3 + beta
    with pytest.raises(vqtc.ArgumentError, match="alpha"):
        vqtc.einsum("i,i->i", ones, ones, alpha=10**400)
    learnt("i,i->i", ones, ones, beta=0.0)
    with pytest.raises(vqtc.ArgumentError, match="needs out="):
        vqtc.einsum("i,i->i", ones, ones, beta=2.0)
    learnt("i,i->", ones, ones, threads=1)
    with pytest.raises(vqtc.ArgumentError, match="threads"):
        vqtc.einsum("i,i->", ones, ones, threads=True)
    with pytest.raises(vqtc.AdmissionError):
        vqtc.einsum("i,i->", ones, ones, threads=1, memory_limit=1)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ({"split": (0,)}, {"split": (0.0,)}),
        ({"split": 0, "sizes": (3,)}, {"split": 0, "sizes": (3.0,)}),
        ({"path": [(0, 1)]}, {"path": [(False, True)]}),
        ({"root": 0}, {"root": False}),
    ],
)
def test_sequences_that_are_equal_but_not_the_same(right, wrong):
    ones = np.ones(3)
    with vqtc.Context() as context:
        for _ in range(2):
            context.einsum("i,i->i", ones, ones, **right)
        with pytest.raises(vqtc.ArgumentError, match="integer"):
            context.einsum("i,i->i", ones, ones, **wrong)


def test_a_repeat_gives_its_result_in_the_first_calls_form():
    ones = np.ones(3)
    with vqtc.Context() as context:
        tensor = context.tensor(np.zeros(3), split=0)
        for _ in range(2):
            out, scalar = np.zeros(3), np.zeros(())
            assert context.einsum("i,i->i", ones, ones, out=out) is out
            assert context.einsum("i,i->i", ones, ones, out=out, split=0).local is out
            assert context.einsum("i,i->i", ones, ones, out=tensor) is tensor
            assert context.einsum("i,i->i", ones, ones, alpha=2, split=0).dtype == float
            assert context.einsum("i,i->", ones, ones, out=scalar) is scalar
            assert type(context.einsum("i,i->", ones, ones)) is np.float64


def test_a_tensor_whose_part_is_changed_in_place():
    with vqtc.Context() as context:
        tensor = context.tensor(np.ones((2, 3)), split=0)
        for _ in range(2):  # The second result is a repeat's.
            tensor = context.einsum("ij->ij", tensor, split=0)
        for value in (2, 3):
            tensor.local[...] = value
            assert context.einsum("ij->", tensor) == 6 * value
        given = context.tensor(np.ones(3), split=0)
        with pytest.raises(ValueError, match="resize"):
            given.local.resize(1 << 20)


def test_conjugation_counts():
    z = integers(4) + 1j * integers(4)
    for _ in range(3):
        assert vqtc.einsum("i,i->", z, z) == z @ z
        assert vqtc.einsum("i,i->", vqtc.conj(z), z) == np.vdot(z, z)


@on_ranks(2, 3)
@pytest.mark.parametrize("where", [{}, {"root": 1}, {"split": "j"}])
def test_repeats_on_ranks(comm, where):
    shared = np.random.default_rng(1)
    with vqtc.Context(comm) as context:
        for step in range(5):
            whole, other = shared.integers(-9, 9, (2, 300, 4)).astype(float)
            rows = np.array_split(whole, [0, 290][: comm.size - 1])[comm.rank]
            # One rank alone changes its strides, and so has nothing to repeat.
            odd = comm.rank == 1 and step == 3
            slabs = context.tensor(np.asfortranarray(rows) if odd else rows, split=0)
            found = context.einsum("ki,kj->ij", slabs, other, **where)
            found = found.to_numpy() if "split" in where else found
            if where.get("root", comm.rank) == comm.rank:
                assert np.array_equal(found, whole.T @ other)
            else:
                assert found is None
            assert context.info().held_bytes == 0
        other[0, 0] += comm.rank
        call = lambda: context.einsum("ki,kj->ij", slabs, other, **where)  # noqa: E731
        assert "checksum" in str(agreed_error(comm, call, vqtc.DisagreementError))


@on_ranks(2)
def test_a_repeat_whose_result_finds_no_room_on_one_rank(comm, monkeypatch):
    def refuse(*_):
        raise MemoryError

    ones = np.ones(100)
    with vqtc.Context(comm) as context:
        context.einsum("i,j->ij", ones, ones)
        with monkeypatch.context() as patch:
            if comm.rank == 1:
                patch.setattr(vqtc._arrays, "empty", refuse)
            call = lambda: context.einsum("i,j->ij", ones, ones)  # noqa: E731
            assert agreed_error(comm, call, vqtc.AdmissionError).rank == 1
        assert context.einsum("i,j->ij", ones, ones).sum() == 10_000


@on_ranks(2)
def test_a_zero_beta_of_either_sign(comm):
    """A remembered 0.0 stands for -0.0, and only some ranks may have remembered it."""
    ones, out = np.ones(3), np.full(3, np.nan)
    with vqtc.Context(comm) as context:
        context.einsum("i,i->i", ones, ones, out=out, beta=-0.0 if comm.rank else 0.0)
    assert np.array_equal(out, ones)
