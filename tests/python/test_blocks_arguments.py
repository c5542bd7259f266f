"""What Context.blocks and einsums on Blocks refuse: alike on every rank, and with nothing lost."""

import pickle

import numpy as np
import pytest
from support import on_ranks

import vqtc
from vqtc import ArgumentError, Dependent, DisagreementError, Selected

ONES = np.ones((2, 2))
TILES = [[2, 2], [2, 2]]


def diagonal(context):
    rank = context.info().rank
    return context.blocks(TILES, {(0, 0): ONES.copy(), (1, 1): ONES.copy()} if rank == 0 else {})


def assert_still_works(context):
    assert context.einsum("ij,ij->", diagonal(context), np.ones((4, 4))) == 8
    assert context.info().held_bytes == 0


BAD_TENSORS = [
    (TILES, {(0, 2): ONES}, r"block \(0, 2\): axis 1 has 2 tiles"),
    (TILES, {(0, -1): ONES}, "no tile -1"),
    (TILES, {(0,): ONES}, "each of 2 tiled axes"),
    (TILES, {(0, 0.5): ONES}, "keys must be integers"),
    (TILES, {(0, 1): np.ones((2, 3))}, r"shape \[2 3\], but the axes call for \[2 2\]"),
    (TILES, {(0, 1): np.ones(4)}, "has 1 axes"),
    (TILES, {(0, 1): "text"}, "array of numbers"),
    (TILES, {(0, 1): np.ma.ones((2, 2))}, "masked array"),
    (TILES, [ONES], "must be a dict"),
    ([[2, -1], [2]], {}, "axis 0 has the size -1"),
    ([[2.0], [2]], {}, "must be integers"),
    ([Selected([1, 1], 3)], {}, "coordinate 1 twice"),
    ([Selected([1, 3], 3)], {}, "extent 3"),
    ([Selected([-1], 3)], {}, "coordinates from -1"),
    ([Selected([True, False], 2)], {}, "must be integers"),
    ([[1, 1], Dependent(0, [2])], {}, "one for each of the 2 tiles"),
    ([[1], Dependent(1, [2])], {}, "parent must be one of the tensor's tiled axes"),
    ([[1], Dependent(0, [[0, 2]])], {}, "needs its extent"),
]


@on_ranks(1, 3)
def test_a_bad_tensor_on_one_rank_fails_on_all(comm):
    culprit = comm.size - 1
    with vqtc.Context(comm) as context:
        for tilings, blocks, message in BAD_TENSORS:
            with pytest.raises(ArgumentError, match=message) as refusal:
                context.blocks(*((tilings, blocks) if comm.rank == culprit else (TILES, {})))
            assert refusal.value.rank == culprit
        with pytest.raises(vqtc.LimitError, match=r"2\^60"):
            context.blocks([2**31, 2**31], {})
        assert_still_works(context)


@on_ranks(3)
def test_ranks_must_agree_on_a_tensor(comm):
    with vqtc.Context(comm) as context:
        with pytest.raises(ArgumentError, match=r"block \(1, 0\) is given on rank 0 and on rank 2"):
            context.blocks(TILES, {} if comm.rank == 1 else {(1, 0): ONES})
        with pytest.raises(DisagreementError, match="axis 1"):
            context.blocks([[2, 2], [1, 3] if comm.rank == 1 else [2, 2]], {})
        mixed = [{(0, 0): ONES}, {(0, 1): 1j * ONES}, None][comm.rank]
        with pytest.raises(DisagreementError, match="dtype"):
            context.blocks(TILES, mixed)
        assert context.blocks(TILES, mixed, dtype=complex).to_numpy()[0].tolist() == [1, 1, 1j, 1j]
        assert context.blocks(TILES, mixed if comm.rank else {}).dtype == np.complex128

        a, b = diagonal(context), diagonal(context)
        with pytest.raises(DisagreementError, match="operand 0"):
            context.einsum("ik,kj->ij", *((a, b) if comm.rank else (b, a)))
        with pytest.raises(DisagreementError, match="split="):
            context.einsum("ik,kj->ij", a, np.full((4, 4), comm.rank))
        with pytest.raises(DisagreementError, match="call"):
            context.einsum("ik,kj->ij", a if comm.rank else np.ones((4, 4)), np.ones((4, 4)))
        assert_still_works(context)


@on_ranks(1, 3)
def test_an_unavailable_block_is_an_error_and_never_a_zero(comm):
    holder = comm.size - 1
    with vqtc.Context(comm) as context:
        a = context.blocks(TILES, {(0, 0): ONES, (0, 1): None} if comm.rank == holder else {})
        out = np.full((4, 4), 7.0)
        with pytest.raises(ArgumentError, match=r"\(0, 1\) of operand 1 is unavailable") as refusal:
            context.einsum("ik,kj->ij", diagonal(context), a, out=out)
        assert refusal.value.rank == holder
        assert (out == 7).all()
        with pytest.raises(ArgumentError, match="unavailable"):
            a.to_numpy()
        with pytest.raises(ArgumentError, match="of out is unavailable"):
            context.einsum("ij->ij", out, out=a, masked=True)
        unaffected = context.blocks(TILES, {(0, 0): ONES} if comm.rank == 0 else {})
        assert context.einsum("ik,kj->ij", a, unaffected).to_numpy().sum() == 8


@on_ranks(1, 3)
def test_out_must_hold_all_of_the_result_unless_it_is_masked(comm):
    with vqtc.Context(comm) as context:
        out, full = diagonal(context), np.ones((4, 4))
        with pytest.raises(ArgumentError, match=r"reaches block \(\d, \d\) of out.*masked=True"):
            context.einsum("ik,kj->ij", diagonal(context), full, out=out)
        assert out.to_numpy().sum() == 8
        context.einsum("ik,kj->ij", diagonal(context), full, out=out, masked=True)
        assert np.array_equal(out.to_numpy(), 2 * np.kron(np.eye(2), ONES))

        some = context.blocks([Selected([2, 0], 4)], {(): [0, 0.0]} if comm.rank == 0 else {})
        with pytest.raises(ArgumentError, match="fewer coordinates"):
            context.einsum("ii->i", out, out=some)


def test_einsums_that_make_no_sense():
    frozen, shared = ONES.copy(), ONES.copy()
    frozen.flags.writeable = False
    with vqtc.Context() as context:
        a, out = diagonal(context), diagonal(context)
        plan = context.plan("ik,kj->ij", a, a, out=out)

        def ragged(lengths):
            return context.blocks([[1, 1], Dependent(0, lengths)], {})

        def square_into(out=None, **options):
            return context.einsum("ik,kj->ij", a, a, out=out, **options)

        for attempt, message in [
            (lambda: context.einsum("ik,kj", a, np.ones((3, 3))), "label k has extent 4"),
            (lambda: context.einsum("pa,pa", ragged([2, 3]), ragged([3, 2])), "lengths . and ."),
            (lambda: context.einsum("pa,a", ragged([1, 0]), np.ones(3)), "cannot broadcast"),
            (lambda: context.einsum("i->i", np.ones(2), masked=True), "out must be Blocks"),
            (lambda: square_into(masked=True), "needs an out"),
            (lambda: square_into(beta=1), "needs out="),
            (lambda: square_into(out, root=0), "cannot also be dense"),
            (lambda: square_into(out, alpha=1j), "out must be complex128"),
            (lambda: square_into(ragged([1, 2])), "out has the shape"),
            (lambda: square_into(np.ones((4, 5))), "must have the shape"),
            (lambda: square_into(context.blocks(TILES, {(0, 0): frozen})), "read-only"),
            (
                lambda: square_into(context.blocks(TILES, {(0, 0): shared, (1, 1): shared.T})),
                "share memory",
            ),
            (lambda: plan(a, context.blocks(TILES, {}), out=out), "operand 1 has other blocks"),
            (lambda: plan(a, a), "out is not like"),
            (lambda: plan(a, out, out=out), "overlaps operand 1"),
            (lambda: a.indices((2, 0)), "no place"),
        ]:
            with pytest.raises(ArgumentError, match=message):
                attempt()
        stream = context.stream((4, 4), float, split=0, provider=np.ones((4, 4)))
        with pytest.raises(vqtc.UnsupportedError, match="Stream"):
            context.einsum("ik,kj->ij", a, stream)
        with pytest.raises(TypeError, match="to_numpy"):
            np.asarray(a)
        assert out.to_numpy().sum() == 8
        assert_still_works(context)


def test_keys_and_dtypes_as_numpy_has_them():
    with vqtc.Context() as context:
        block = ONES.astype(np.float32)
        tensor = context.blocks(TILES, {(np.uint64(1), 0): block}, dtype=block.dtype)
        assert tensor.dtype == np.float64
        assert np.array_equal(tensor.to_numpy(), np.kron([[0, 0], [1, 0]], ONES))
        assert tensor.indices(np.array([1, 0])) == (range(2, 4), range(2))


def test_blocks_say_how_to_pickle_them():
    with vqtc.Context() as context:
        v = context.blocks([[1, 1], Dependent(0, [[2, 0], [1]], 3)], {0: [1.0, 2.0], 1: [3.0]})
        outer = context.einsum("pa,pb->pab", v, v)
        with pytest.raises(TypeError, match=r"\.tilings and dict\(\.local\)"):
            pickle.dumps(outer)
        again = context.blocks(*pickle.loads(pickle.dumps((outer.tilings, dict(outer.local)))))
        assert np.array_equal(again.to_numpy(), outer.to_numpy())


def test_a_plan_on_blocks_shows_its_progress():
    with vqtc.Context() as context:
        a, reports = diagonal(context), []
        context.plan("ik,kj->ij", a, a)(a, a, progress=reports.append)
    assert (reports[-1].ended, reports[-1].done_flops) == (True, 32)
