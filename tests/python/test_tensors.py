"""Distributed tensors: how they are made, placed and refused."""

import random

import numpy as np
import pytest
from einsum_cases import filled, random_place, small_integers
from numpy.testing import assert_array_equal
from support import agreed_error, on_ranks

import vqtc

A, B = filled(small_integers, (8, 5), seed=1), filled(small_integers, (8, 3), seed=2)
GRAM = "ki,kj->ij"


@pytest.fixture
def context(comm):
    """Only the launched ranks have a real `comm`, and only those in it take part."""
    if isinstance(comm, tuple) or not comm:
        yield None
        return
    with vqtc.Context(comm, threads=1) as made:
        yield made
        assert made.info().held_bytes == 0


def slab(comm, array, axis=0):
    return np.array_split(array, comm.size, axis)[comm.rank]


def assert_still_works(comm, context):
    assert_array_equal(context.einsum(GRAM, context.tensor(slab(comm, A), split=0), B), A.T @ B)


@on_ranks(3)
@pytest.mark.parametrize("nothing", [None, "empty"])
def test_slabs_of_five_none_and_three(comm, context, nothing):
    rows = [slice(5), slice(0), slice(5, 8)][comm.rank]
    absent = comm.rank == 1 and nothing is None
    left, right = (context.tensor(None if absent else x[rows], split=0) for x in (A, B))
    assert_array_equal(context.einsum(GRAM, left, right), A.T @ B)
    assert (left.shape, left.ndim, left.dtype) == ((8, 5), 2, np.float64)
    assert left.local.shape == A[rows].shape
    assert repr(left).endswith("along axis 0 in slabs of [5, 0, 3]>")


@on_ranks(1, 2, 3, 4, 5, 6, 7)
def test_the_only_value_is_on_rank_zero(comm, context):
    value = np.full((1, 1), 3.0) if comm.rank == 0 else None
    tensors = [
        context.tensor(value, **where) for where in ({"root": 0}, {"split": 0}, {"split": 1})
    ]
    found = [context.einsum(GRAM, left, right) for left in tensors for right in tensors]
    assert_array_equal(found, np.full((9, 1, 1), 9.0))


@on_ranks(3)
def test_each_form_of_result(comm, context):
    rows = [slice(1), slice(1, 7), slice(7, 8)][comm.rank]
    left = context.tensor(A[rows], split=-2)
    assert np.shares_memory(left.local, A)

    on_root = context.einsum(GRAM, left, B, root=2)
    assert np.array_equal(on_root, A.T @ B) if comm.rank == 2 else on_root is None
    total = context.einsum("ki->", left)
    assert (type(total), total) == (np.float64, A.sum())

    outer = A[:, :, None] * B[:, None, :]
    for split in ("k", 0, -3):
        following = context.einsum("ki,kj->kij", left, B, split=split)
        assert_array_equal(following.local, outer[rows])
        assert following.indices == (range(8)[rows], range(5), range(3))
    even = context.einsum("ki,kj->kij", left, B, split="i", alpha=1j)
    assert_array_equal(even.local, slab(comm, 1j * outer, axis=1), strict=True)
    assert (even.shape, even.dtype) == (outer.shape, np.complex128)
    assert_array_equal(even.to_numpy(), 1j * outer)
    gathered = even.to_numpy(root=1)
    assert np.array_equal(gathered, 1j * outer) if comm.rank == 1 else gathered is None
    with pytest.raises(TypeError, match="to_numpy"):
        np.asarray(even)


@on_ranks(3)
def test_each_form_of_out(comm, context):
    left, product = context.tensor(slab(comm, A), split=0), A.T @ B
    out = np.full((5, 3), 1j) if comm.rank == 1 else None
    assert context.einsum(GRAM, left, B, root=1, out=out, beta=2) is out
    assert out is None or np.array_equal(out, product + 2j)

    part = np.ones_like(slab(comm, product))
    result = context.einsum(GRAM, left, B, split="i", out=part, beta=1)
    assert result.local is part
    assert context.einsum(GRAM, left, B, split="i", out=result, beta=1) is result
    assert context.einsum(GRAM, left, B, out=result, beta=1, alpha=3) is result
    assert_array_equal(result.to_numpy(), 5 * product + 1)


@on_ranks(3)
def test_out_may_be_an_operand_even_on_one_rank(comm, context):
    square = filled(small_integers, (90, 90))
    tensor = context.tensor(slab(comm, square).copy(), split=0)
    context.einsum("ik,kj->ji", tensor, tensor, out=tensor, beta=1)
    expected = (square @ square).T + square
    assert_array_equal(tensor.to_numpy(), expected)
    out = tensor.local if comm.rank == 1 else np.empty_like(tensor.local)
    context.einsum("ij->ji", tensor, split=0, out=out)
    assert_array_equal(out, slab(comm, expected.T))


@on_ranks(6, 7)
def test_a_scalapack_matrix_is_used_as_it_lies(comm, context):
    """Column-major with a leading dimension, on a 2 by 3 grid whose first block is at (1, 2)."""
    where = {"split": (0, 1), "grid": (2, 3), "block": (4, 3), "source": (1, 2)}
    row, column = divmod(comm.rank, 3)

    def local(matrix):
        if comm.rank >= 6:
            return None
        rows = [i for i in range(matrix.shape[0]) if (i // 4 + 1) % 2 == row]
        columns = [j for j in range(matrix.shape[1]) if (j // 3 + 2) % 3 == column]
        storage = np.zeros((len(rows) + 5, len(columns)), order="F")
        storage[: len(rows)] = matrix[np.ix_(rows, columns)]
        return storage[: len(rows)]

    a, b, c = (filled(small_integers, shape) for shape in [(37, 300), (300, 29), (37, 29)])
    x, y, z = (context.tensor(local(matrix), **where) for matrix in (a, b, c))
    context.einsum("ik,kj->ij", x, y, out=z, alpha=2, beta=-1)
    assert_array_equal(z.local, local(2 * a @ b - c))
    made = context.einsum("ik,kj->ij", x, y, **where | {"split": "ij"})
    assert_array_equal(made.local, local(a @ b))


@on_ranks(4, 7)
def test_changing_the_placement_again_and_again(comm, context):
    whole, shared = filled(small_integers, (13, 70, 6), np.complex128), random.Random(comm.size)
    tensor, wrong = context.tensor(whole), []
    for _ in range(30):
        place = random_place(shared, whole.shape, comm.size)
        moved = context.einsum("ijk->ijk", tensor, **place.keywords, sizes=place.sizes)
        tensor = moved if "split" in place.keywords else context.tensor(moved, **place.keywords)
        by_indices = tensor.indices and whole[np.ix_(*tensor.indices)]
        if not all(
            np.array_equal(tensor.local, x) for x in (place.part(whole, comm.rank), by_indices)
        ):
            wrong.append(place.keywords)
    assert wrong == []


@on_ranks(2)
def test_a_part_of_another_dtype_is_converted_at_each_use(comm, context):
    mine = slab(comm, A).astype([np.int32, np.float32][comm.rank])
    tensor, exact = context.tensor(mine, split=0), context.tensor(slab(comm, A), split=0)
    plan = context.plan(GRAM, tensor, tensor)
    assert plan.required_bytes == context.plan(GRAM, exact, exact).required_bytes + 8 * mine.size
    mine *= 2
    assert_array_equal(plan(tensor, tensor), 4 * A.T @ A, strict=True)


@on_ranks(3)
def test_a_plain_array_that_differs_between_ranks(comm, context):
    changed = A.copy()
    changed[7, 4] += comm.rank == 2
    out = np.full((5, 3), float(comm.rank == 2))
    before = out.copy()
    for call in [
        lambda: context.einsum(GRAM, changed, B, out=out),
        lambda: context.einsum(GRAM, B, changed),
        lambda: context.einsum("ki->i", A[: 8 - comm.rank // 2]),
        lambda: context.einsum(GRAM, A, B, out=out, beta=1),
        lambda: context.tensor(changed),
    ]:
        error = agreed_error(comm, call, vqtc.DisagreementError)
        assert error.rank == 2
        assert "split=" in str(error)
        assert "root=" in str(error)
    assert_array_equal(out, before)
    equal = np.asfortranarray(A) if comm.rank else A.astype(int)
    assert_array_equal(context.einsum(GRAM, equal, B), A.T @ B)


DIFFERENT = {
    "shape": {"right": B[:, :2]},
    "dtype": {"right": B + 0j},
    "subscripts": {"subscripts": "ki,kj->ji"},
    "summation": {"summation": "compensated"},
    "alpha": {"alpha": 2},
    "placement": {"root": 0},
}
WRONG = {
    "stray": {"subscripts": "ki,k?"},
    "operand 1": {"right": "text"},
    "read-only": {"out": np.broadcast_to(0.0, (5, 3))},
    "shape": {"out": np.zeros((3, 5))},
    "threads": {"threads": -1},
    "root 3": {"root": 3},
    "not both": {"root": 0, "split": 0},
    "'x'": {"split": "x"},
    "axis 2": {"split": 2},
    "grid=": {"split": "ij"},
    "too few": {"split": "ij", "grid": (2, 2)},
    "need split=": {"block": 4},
    "add up": {"split": "i", "sizes": [1, 1, 1]},
    "each part": {"split": "i", "sizes": [5], "grid": 3},
}


@on_ranks(3)
def test_one_rank_asks_for_something_else(comm, context):
    left = context.tensor(slab(comm, A), split=0)

    def einsum(subscripts=GRAM, right=B, **keywords):
        return context.einsum(subscripts, left, right, **keywords)

    for kind, changes in ((vqtc.DisagreementError, DIFFERENT), (vqtc.ArgumentError, WRONG)):
        for text, change in changes.items():
            mine = change if comm.rank == 1 else {}
            error = agreed_error(comm, lambda mine=mine: einsum(**mine), kind)
            assert error.rank == 1
            assert text in str(error)
    assert_still_works(comm, context)


@on_ranks(3)
def test_parts_that_make_no_tensor(comm, context):
    mine, odd = slab(comm, A), comm.rank == 2
    for local, keywords, kind, text in [
        (mine[:, odd:], {"split": 0}, vqtc.DisagreementError, "shape"),
        (mine[0] if odd else mine, {"split": 0}, vqtc.DisagreementError, "shape"),
        (mine + 0j if odd else mine, {"split": 0}, vqtc.DisagreementError, "dtype"),
        (mine, {"split": int(odd)}, vqtc.DisagreementError, "placement"),
        (mine, {"split": 0, "block": 2}, vqtc.DisagreementError, "shape"),
        (mine, {"split": 2}, vqtc.ArgumentError, "axis 2"),
        (mine, {"split": "k"}, vqtc.ArgumentError, "only an output"),
        (mine, {"split": 1.0 if odd else 1}, vqtc.ArgumentError, "integer"),
        (mine, {"split": (0, 0), "grid": (3, 1)}, vqtc.ArgumentError, "twice"),
        (None if odd else mine, {"split": -2}, vqtc.ArgumentError, "negative"),
        (None if odd else A, {}, vqtc.ArgumentError, "root="),
        (None if odd else A, {"root": 2}, vqtc.ArgumentError, "array"),
        ([[1], [2, 3]] if odd else mine, {"split": 0}, vqtc.ArgumentError, "array"),
        (np.ones([1] * 33), {"split": 0}, vqtc.LimitError, "32"),
    ]:
        error = agreed_error(comm, lambda x=local, k=keywords: context.tensor(x, **k), kind)
        assert text in str(error)
    assert_still_works(comm, context)


@on_ranks(2)
def test_ranks_that_make_different_calls(comm, context):
    calls = [lambda: context.tensor(A), lambda: context.einsum(GRAM, A, B)]
    agreed_error(comm, calls[comm.rank], vqtc.DisagreementError)
    assert_still_works(comm, context)


@on_ranks(2)
def test_a_tensor_serves_any_context_on_its_ranks(comm, context):
    with vqtc.Context(comm) as closed:
        tensor = closed.tensor(slab(comm, A), split=0)
    assert_array_equal(context.einsum(GRAM, tensor, B), A.T @ B)
    with pytest.raises(vqtc.StateError):
        tensor.to_numpy()
    with pytest.raises(vqtc.ArgumentError, match="Context"):
        vqtc.einsum(GRAM, tensor, B)


@on_ranks(3)
def test_ranks_whose_outputs_differ_in_dtype(comm, context):
    out = np.zeros((5, 3), float if comm.rank == 1 else complex)
    error = agreed_error(comm, lambda: context.einsum(GRAM, A, B, out=out), vqtc.DisagreementError)
    assert error.rank == 1
    assert "dtype of out" in str(error)
    assert not out.any()

    # A rank with no part could not know what type the others' parts have.
    part = np.zeros((5, 3), complex) if comm.rank == 0 else None
    call = lambda: context.einsum(GRAM, A, B, out=part, split="i", grid=1)  # noqa: E731
    assert "Tensor" in str(agreed_error(comm, call, vqtc.ArgumentError))
    assert_still_works(comm, context)
