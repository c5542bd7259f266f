"""Block-sparse and ragged tensors: their values, their bits, and where the work goes."""

import functools
import hashlib
import os
import re

import numpy as np
import opt_einsum
import pytest
from block_cases import Case, Sparse, wide_range
from support import KERNELS, on_ranks

import vqtc

# Multiplies the number of cases, for a longer search.
EFFORT = int(os.environ.get("VQTC_TEST_EFFORT", "1"))
SEEDS = range(96 * EFFORT)

case_of = functools.cache(Case)


def fingerprint(result, keys):
    return hashlib.sha256(result.tobytes() + str(sorted(keys)).encode()).hexdigest()


@functools.cache
def serial_fingerprint(seed):
    with vqtc.Context() as context:
        return fingerprint(*case_of(seed).run(context))


def test_the_values_are_exactly_the_dense_ones():
    with vqtc.Context() as context:
        for seed in range(4 * len(SEEDS)):
            case = Case(seed)
            result, reference = case.run(context)[0], case.by_numpy()
            assert np.array_equal(result, case.by_dense_vqtc()), str(case)
            scale = np.abs(reference).max(initial=0)
            assert np.allclose(result, reference, rtol=0, atol=1e-11 * scale), str(case)


@on_ranks(2, 3, 4, 5, 6, 7)
def test_one_hash_on_any_ranks_and_owners(comm):
    with vqtc.Context(comm, threads=1) as context:
        for seed in SEEDS[comm.size % 3 :: 3]:
            result, keys = case_of(seed).run(context)
            everyones = [key for theirs in comm.allgather(keys) for key in theirs]
            assert fingerprint(result, everyones) == serial_fingerprint(seed), str(case_of(seed))


@pytest.mark.parametrize("kernel", KERNELS)
def test_one_hash_on_any_kernel(kernel):
    with vqtc.Context(kernel=kernel, threads=3) as context:
        for seed in SEEDS:
            assert fingerprint(*case_of(seed).run(context)) == serial_fingerprint(seed)


def square(seed, sizes, fill, dtype=float):
    shape = (sum(sizes),) * 2
    return Sparse.random(np.random.default_rng(seed), [sizes, sizes], shape, dtype, fill)


@on_ranks(1, 4)
@pytest.mark.parametrize("subscripts", ["ik,kj->ij", "ki,jk->ji", "ik,ik->", "ik,ki->i"])
def test_blocks_larger_than_a_cell(comm, subscripts):
    left, right = (square(seed, [300, 7, 290, 40], 0.7) for seed in (1, 2))
    with vqtc.Context(comm, threads=2) as context:
        result = context.einsum(subscripts, left.on(context, 1), right.on(context, 2))
        result = result.to_numpy() if isinstance(result, vqtc.Blocks) else result
    assert np.array_equal(result, vqtc.einsum(subscripts, left.dense, right.dense))


@on_ranks(2)
@pytest.mark.parametrize("dtypes", [(float, float), (float, complex), (complex, complex)])
def test_sums_whose_leaves_run_through_many_blocks(comm, dtypes):
    sizes = np.random.default_rng(4).integers(1, 70, 20).tolist()
    left, right = (square(seed, sizes, 0.8, dtype) for seed, dtype in enumerate(dtypes))
    with vqtc.Context(comm, threads=2) as context:
        a, b = vqtc.conj(left.on(context, 1)), right.on(context, 2)
        for subscripts in ("ij,ij->", "ij,ji->", "ij,ij->i", "ij,ij->j", "ij,ji->ij"):
            expected = vqtc.einsum(subscripts, vqtc.conj(left.dense), right.dense)
            assert np.array_equal(context.einsum(subscripts, a, b, dense=True), expected)


@on_ranks(2)
@pytest.mark.parametrize("listed", [False, True])
def test_a_long_sum_over_ragged_axes(comm, listed):
    random, pairs, extent = np.random.default_rng(5), 200, 90
    lengths = random.integers(extent, size=pairs)
    lists = [random.permutation(extent)[:n] if listed else np.arange(n) for n in lengths]
    dense, other = np.zeros((pairs, extent, extent)), random.random((pairs, extent, extent))
    own = {p: wide_range(random, (n, n), float) for p, n in enumerate(lengths)}
    for p, block in own.items():
        dense[p][np.ix_(lists[p], lists[p])] = block
    axes = [[1] * pairs, *[vqtc.Dependent(0, lists if listed else lengths, extent)] * 2]
    with vqtc.Context(comm, threads=2) as context:
        t = context.blocks(axes, {p: own[p] for p in range(comm.rank, pairs, comm.size)})
        for text, order in [("pab,pba->", "pab"), ("pab,pab->", "bap"), ("pab,pab->b", "ap")]:
            for right, same in [(t, dense), (other, other)]:
                result = context.einsum(text, t, right, dense=True, order=order)
                assert np.array_equal(result, vqtc.einsum(text, dense, same, order=order))


@on_ranks(2)
def test_a_sum_that_underflows_has_one_sign_whether_it_is_divided_or_not(comm):
    tilings, block = [[2] * 40, [2048] * 4], np.full((2, 2048), -1e-200)
    with vqtc.Context(comm, threads=1) as context:
        for owned_by, divided in enumerate([False, True]):
            keys = [key for key in np.ndindex(40, 4) if key[owned_by] % 2 == comm.rank]
            a, x = context.blocks(tilings, dict.fromkeys(keys, block)), np.full(8192, 1e-200)
            plan = context.plan("ik,k->i", a, x, dense=True)
            assert ("subtrees" in plan.census().route) == divided
            assert plan(a, x).tobytes() == bytes(8 * 80)


def test_a_result_has_the_operands_tiles_and_only_the_blocks_that_are_reached():
    with vqtc.Context() as context:
        a = context.blocks([[2, 0, 3], [4, 1]], {(0, 1): np.ones((2, 1)), (2, 0): np.ones((3, 4))})
        b = context.blocks([[4, 1], 6], {(0, 0): np.full((4, 6), 0.5)})
        c = vqtc.einsum("ik,kj->ij", a, b)
        assert (c.tilings, c.shape, c.dtype) == (((2, 0, 3), (6,)), (5, 6), np.float64)
        assert list(c.local) == [(2, 0)]
        assert c.indices((2, 0)) == (range(2, 5), range(6))
        block = c.local[2, 0]
        del c  # The view keeps the values alive.
        assert block.tolist() == [[2.0] * 6] * 3


def test_an_absent_block_costs_no_arithmetic_and_keeps_infinity_out():
    with vqtc.Context() as context:
        a = context.blocks([[2], [3, 4]], {(0, 0): np.ones((2, 3))})
        b = np.concatenate([np.ones((3, 5)), np.full((4, 5), np.inf)])
        assert context.einsum("ik,kj->ij", a, b, dense=True).tolist() == [[3.0] * 5] * 2
        assert context.record().flops == 2 * 2 * 3 * 5


def test_blocks_are_not_copied_unless_they_must_be_converted():
    given = {0: np.ones(2), 1: np.arange(3, dtype=">f4"), 2: [4, 5]}
    with vqtc.Context() as context:
        v = context.blocks([[2, 3, 2]], given)
        given[0][:] = 7
        v.local[1,][0] = 9
        assert v.to_numpy().tolist() == [7, 7, 9, 1, 2, 4, 5]


def test_a_huge_tensor_costs_only_its_blocks():
    sizes = [3, 10**9 - 5, 2]
    with vqtc.Context(memory_limit="200MB") as context:
        a = context.blocks([sizes, sizes], {(0, 2): np.ones((3, 2)), (2, 0): np.ones((2, 3))})
        assert context.einsum("ij,ji->", a, a) == 12


@on_ranks(1, 2, 3)
def test_lengths_2_0_and_3_need_no_padding(comm):
    rows = {0: [1.0, 2.0], 1: [], 2: [3.0, 4.0, 5.0]}
    mine = {p: row for p, row in rows.items() if p % comm.size == comm.rank}
    with vqtc.Context(comm) as context:
        v = context.blocks([[1, 1, 1], vqtc.Dependent(0, [2, 0, 3])], mine)
        assert v.to_numpy().tolist() == [[1, 2, 0], [0, 0, 0], [3, 4, 5]]
        assert context.einsum("pa,pa->p", v, v, dense=True).tolist() == [5, 0, 50]
        outer = context.einsum("pa,pb->pab", v, v)
        shapes = {k: x.shape for k, x in outer.local.items()}
        assert functools.reduce(dict.__or__, comm.allgather(shapes)) == {
            (0,): (1, 2, 2),
            (2,): (1, 3, 3),
        }
        assert outer.tilings[1] == outer.tilings[2] == vqtc.Dependent(0, (2, 0, 3), 3)


@on_ranks(1, 3)
def test_local_pair_domains(comm):
    """Amplitudes on each pair's own orbitals meet a dense Fock matrix, and stay on them."""
    random, orbitals = np.random.default_rng(3), 600
    domains = [random.permutation(orbitals)[: random.integers(40)] for _ in range(9)]
    fock = wide_range(random, (orbitals, orbitals), float)
    amplitudes = [wide_range(random, (len(d), len(d)), float) for d in domains]
    axes = [[1] * len(domains), *[vqtc.Dependent(0, domains, orbitals)] * 2]
    mine = range(comm.rank, len(domains), comm.size)
    with vqtc.Context(comm) as context:
        t = context.blocks(axes, {p: amplitudes[p] for p in mine})
        r = context.blocks(axes, {p: np.ones_like(amplitudes[p]) for p in mine})
        context.einsum("ac,pcb->pab", fock, t, out=r, beta=1, masked=True)
        assert comm.allreduce(context.record().flops) == sum(2 * len(d) ** 3 for d in domains)
    for p in mine:
        expected = 1 + fock[np.ix_(domains[p], domains[p])] @ amplitudes[p]
        assert np.allclose(r.local[p,][0], expected, rtol=1e-9, atol=1e-6)


def test_a_selected_axis_meets_others_by_coordinate():
    with vqtc.Context() as context:
        x = context.blocks([vqtc.Selected([7, 2, 4], 9)], {(): [1.0, 10.0, 100.0]})
        y = context.blocks([vqtc.Selected([4, 5, 7], 9)], {(): [2.0, 3.0, 5.0]})
        assert context.einsum("i,i->", x, y) == 205
        assert context.einsum("i,i->", x, np.arange(9)) == 427


def banded(context, tiles, side, owner):
    rank = context.info().rank
    keys = [(i, j) for i in range(tiles) for j in range(max(i - 2, 0), min(i + 3, tiles))]
    mine = {key: np.ones((side, side)) for key in keys if owner(key) == rank}
    return context.blocks([[side] * tiles] * 2, mine)


@on_ranks(3, 7)
@pytest.mark.parametrize("where", [{}, {"root": 0}, {"split": 0}])
def test_work_is_balanced_by_flops_wherever_the_blocks_lie(comm, where):
    with vqtc.Context(comm, threads=1) as context:
        a = banded(context, 70, 24, owner=lambda key: 0)
        flops = comm.allgather(context.plan("ik,kj->ij", a, a, **where).census().flops)
    assert max(flops) < 1.25 * np.mean(flops)


@on_ranks(4)
def test_a_long_sum_is_shared_out_and_its_operands_stay(comm):
    mine = range(50 * comm.rank, 50 * (comm.rank + 1))
    with vqtc.Context(comm, threads=1) as context:
        a = context.blocks([[256] * 200, 16], {(k, 0): np.ones((256, 16)) for k in mine})
        plan = context.plan("ki,kj->ij", a, a, root=0)
        result, report = plan(a, a, report=True)
    assert comm.rank > 0 or (result == 51200).all()
    assert plan.census().flops < 1.25 * 2 * 51200 * 16 * 16 / comm.size
    assert report.received_bytes < 0.3 * 50 * 256 * 16 * 8


@on_ranks(3)
@pytest.mark.parametrize("where", [{}, {"root": 0}, {"dense": True}])
def test_a_matrix_stays_where_it_is_for_a_vector(comm, where):
    with vqtc.Context(comm, threads=1) as context:
        a = banded(context, 100, 80, owner=lambda key: key[0] % 4 % 3)
        census = context.plan("ik,k->i", a, np.ones(8000), **where).census()
    assert census.received_bytes <= 1.1 * 8000 * 8


@on_ranks(4, 7)
def test_ranks_form_a_grid_where_rows_would_need_all_of_an_operand(comm):
    x = square(9, [4] * 40, 0.8)
    rows = {key: x.blocks[key] for key in x.blocks if key[0] * comm.size // 40 == comm.rank}
    with vqtc.Context(comm, threads=1) as context:
        a = context.blocks(x.tilings, rows)
        plan = context.plan("ik,kj->ij", a, a)
        result, report = plan(a, a, report=True)
        assert np.array_equal(result.to_numpy(), vqtc.einsum("ik,kj->ij", x.dense, x.dense))
    assert comm.allreduce(len({j for _, j in result.local})) < 0.75 * 40 * comm.size
    census = plan.census()
    assert (census.sent_bytes, census.received_bytes) == (report.sent_bytes, report.received_bytes)


def table_bytes(plan):
    return int(re.search(r"block tables: (\d+)", plan.census().census)[1])


@on_ranks(6)
def test_a_rank_keeps_tables_for_its_share_of_the_blocks(comm):
    def tables(comm, tiles):
        with vqtc.Context(comm, threads=1) as context:
            ranks = context.info().ranks
            a = banded(context, tiles, 2, owner=lambda key: key[0] * ranks // tiles)
            return table_bytes(context.plan("ik,kj->ij", a, a))

    pair = comm.Split(comm.rank // 2)
    assert tables(comm, 600) < 0.7 * tables(pair, 600)
    pair.Free()
    assert tables(comm, 600) <= 12 * tables(comm, 60)


@on_ranks(1, 3)
def test_the_least_cap_runs_and_one_byte_less_is_refused(comm):
    left, right = (square(seed, [30, 17, 25, 40] * 3, 0.6) for seed in (3, 4))
    with vqtc.Context(comm, threads=2) as context:
        operands = left.on(context, 5), right.on(context, 6)
        plan = context.plan("ik,kj->ij", *operands)
        least = plan.required_bytes
        with pytest.raises(vqtc.AdmissionError) as refusal:
            plan(*operands, memory_limit=least - (comm.rank == comm.size - 1))
        assert refusal.value.rank == comm.size - 1
        assert refusal.value.required_bytes == refusal.value.cap + 1
        result, report = plan(*operands, memory_limit=least, report=True)
        assert report.peak_bytes == report.census_bytes == least
        assert plan(*operands, report=True)[1].peak_bytes == plan.preferred_bytes
        assert np.array_equal(result.to_numpy(), vqtc.einsum("ik,kj", left.dense, right.dense))
        assert context.info().held_bytes == 0


@on_ranks(2)
def test_the_cap_counts_planning(comm):
    with vqtc.Context(comm, threads=1) as context:
        a = banded(context, 6000, 1, owner=lambda key: key[0] % comm.size)
        for text, dense in [("ik,kj->ij", False), ("ik,ki->i", True)]:
            plan = context.plan(text, a, a, dense=dense)
            run = functools.partial(context.einsum, text, a, a, dense=dense)
            run(memory_limit=plan.required_bytes)
            with pytest.raises(vqtc.AdmissionError) as refusal:
                run(memory_limit=plan.required_bytes - 1)
            assert refusal.value.required_bytes == refusal.value.cap + 1
            with pytest.raises(vqtc.AdmissionError, match="tables of blocks") as refusal:
                run(memory_limit=table_bytes(plan) // 2 if comm.rank else None)
            assert refusal.value.rank == 1
        assert context.info().held_bytes == 0


def test_the_cap_of_the_blocks_context_holds_without_it():
    with vqtc.Context(memory_limit="2MB") as context:
        v = context.blocks([[1000]], {0: np.ones(1000)})
    assert vqtc.einsum("i,i->", v, v) == 1000
    for dense in (False, True):
        with pytest.raises(vqtc.AdmissionError) as refusal:
            vqtc.einsum("i,j->ij", v, v, dense=dense)
        assert refusal.value.cap == 2_000_000


def test_a_plan_on_blocks_has_its_path():
    with vqtc.Context() as context:
        a, x = banded(context, 4, 5, owner=lambda key: 0), np.ones(20)
        assert context.plan("ij,jk,k->i", a, a, x).path == [(1, 2), (0, 1)]
        assert context.plan("ij,jk,k->i", a, a, x, path=[(0, 1), (0, 1)]).path == [(0, 1), (0, 1)]


@on_ranks(1, 3)
def test_a_plan_runs_again_on_its_own_results(comm):
    x = square(5, [3, 5, 4], 1, complex)
    with vqtc.Context(comm) as context:
        a = x.on(context, 1)
        b = context.einsum("ki,kj->ij", vqtc.conj(a), a)
        plan = context.plan("ik,kj->ij", a, b, out=b)
        expected = vqtc.einsum("ki,kj->ij", vqtc.conj(x.dense), x.dense)
        for _ in range(2):
            assert plan(a, b, out=b, beta=1) is b
            vqtc.einsum("ik,kj->ij", x.dense, expected, out=expected, beta=1)
        assert np.array_equal(b.to_numpy(), expected)


@on_ranks(1, 2)
def test_opt_einsum_contracts_blocks(comm):
    x, y = square(6, [3, 5, 4], 0.7), square(7, [6, 6], 0.7)
    with vqtc.Context(comm) as context:
        operands = x.on(context, 1), y.on(context, 2), x.dense
        result = opt_einsum.contract("ik,kl,lj->ji", *operands, backend="vqtc.collective")
        assert np.allclose(result.to_numpy(), (x.dense @ y.dense @ x.dense).T)


@on_ranks(3)
def test_a_dense_out_on_one_rank_or_split(comm):
    x = square(8, [3, 5, 4], 0.7)
    expected = vqtc.einsum("ik,kj->ij", x.dense, x.dense, out=np.ones((12, 12)), beta=2)
    with vqtc.Context(comm) as context:
        a, out = x.on(context, 1), np.ones((12, 12)) if comm.rank == 1 else None
        assert context.einsum("ik,kj->ij", a, a, out=out, beta=2, root=1) is out
        assert comm.rank != 1 or np.array_equal(out, expected)
        split = context.tensor(np.ones((12, [5, 0, 7][comm.rank])), split=1)
        assert context.einsum("ik,kj->ij", a, a, out=split, beta=2) is split
        assert np.array_equal(split.to_numpy(), expected)


@on_ranks(2)
def test_a_chain_of_the_most_operands(comm):
    with vqtc.Context(comm) as context:
        v = context.blocks([[1, 2]], {1: [1.0, 2.0]} if comm.rank else {})
        product = context.einsum(",".join("i" * 64), v, *[np.full(3, 2.0)] * 63)
        assert product == 3 * 2.0**63
