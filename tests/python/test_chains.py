"""Einsums of three or more operands."""

import functools
import random
import string

import numpy as np
import opt_einsum.testing
import pytest
from einsum_cases import filled, small_integers, wide_floats
from support import DTYPES, SUMMATIONS, agreed_error, assert_same_bits, on_ranks

import vqtc


def random_chain(seed, draw):
    """Gives subscripts, operands and options."""
    rng = random.Random(seed)
    extents = {x: rng.choice([1, 2, 3, 5, 7]) for x in rng.sample("abcijk", rng.randint(2, 5))}
    extents[rng.choice(list(extents))] = rng.choice([0, 4, 30, 300, 600])
    terms = [
        "".join(rng.sample(list(extents), rng.randint(0, min(3, len(extents)))))
        for _ in range(rng.randint(3, 6))
    ]
    output = "".join(x for x in extents if x in "".join(terms) and rng.random() < 0.35)
    arrays = [
        filled(draw, [extents[x] for x in term], rng.choice(DTYPES), seed=[seed, i])
        for i, term in enumerate(terms)
    ]
    options = {"summation": rng.choice(SUMMATIONS)}
    if rng.random() < 0.5:
        options["path"] = [rng.sample(range(left), 2) for left in range(len(terms), 1, -1)]
    return f"{','.join(terms)}->{output}", arrays, options


@functools.cache
def float_chain(seed):
    subscripts, arrays, options = random_chain(seed, wide_floats)
    return subscripts, arrays, options, np.asarray(vqtc.einsum(subscripts, *arrays, **options))


def spread(context, array, rng):
    if not array.ndim or rng.random() < 0.25:
        return array
    where = rng.choice([{"split": rng.randrange(array.ndim)}] * 2 + [{"split": 0, "block": 2}])
    return context.einsum("...->...", array, **where)


def test_random_chains_give_numpys_values():
    for seed in range(150):
        subscripts, arrays, options = random_chain(seed, small_integers)
        expected = np.einsum(subscripts, *arrays, optimize=True)
        assert np.array_equal(vqtc.einsum(subscripts, *arrays, **options), expected), seed


@on_ranks(1, 2, 3, 5, 7)
def test_random_chains_have_one_set_of_bits(comm):
    with vqtc.Context(comm) as context:
        for seed in range(comm.size, 40, 3):
            subscripts, arrays, options, expected = float_chain(seed)
            rng = random.Random(f"{seed} {comm.size}")
            operands = [spread(context, array, rng) for array in arrays]
            plan = context.plan(subscripts, *operands, **options)
            limit = rng.choice([None, plan.required_bytes])
            assert_same_bits(np.asarray(plan(*operands, memory_limit=limit)), expected, seed)


def test_a_path_is_its_pairs_in_turn():
    a, b, c = (filled(wide_floats, shape) for shape in [(9, 300), (300, 400), (400, 7)])
    left_first = vqtc.einsum("ik,kl", vqtc.einsum("ij,jk", a, b), c)
    right_first = vqtc.einsum("ij,jl", a, vqtc.einsum("jk,kl", b, c))
    assert not np.array_equal(left_first, right_first)
    for path in ([(0, 1), (0, 1)], ["einsum_path", (1, 0), (1, 0)], "[(0,1), (0,1)]"):
        assert_same_bits(vqtc.einsum("ij,jk,kl", a, b, c, path=path), left_first)
    for path in ([(1, 2), (0, 1)], np.array([[2, 1], [0, 1]]), [(0,), (0, 1), (0, 1)], [(0, 1, 2)]):
        assert_same_bits(vqtc.einsum("ij,jk,kl", a, b, c, path=path), right_first)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ([(0, 1)], "ends with 2"),
        ([(0, 1), (1, 2)], "step 1"),
        ([(1, 1), (0, 1)], "different places"),
        ([(-1, 0), (0, 1)], "at least 0"),
        ([0, 1], "list, tuple or array"),
        ("greedy", "must list the steps"),
        (True, "list, tuple or array"),
    ],
)
def test_a_wrong_path_says_what_is_wrong(path, text):
    with pytest.raises(vqtc.ArgumentError, match=text):
        vqtc.einsum("ij,jk,kl", *[np.eye(2)] * 3, path=path)


def test_the_chosen_path_is_as_cheap_as_opt_einsums_best():
    for seed in range(20):
        subscripts, shapes = opt_einsum.testing.rand_equation(6, 3, 2, 8, 14, seed=seed)
        operands = [np.broadcast_to(0.0, shape) for shape in shapes]
        with vqtc.Context() as context:
            path = context.plan(subscripts, *operands).path
        own, best = (
            opt_einsum.contract_path(subscripts, *shapes, shapes=True, optimize=how)[1].opt_cost
            for how in (path, "dp")
        )
        assert 2 * own <= 3 * best, seed


def test_many_operands_and_their_limit():
    letters, turn = string.ascii_letters, np.array([[0.0, 1.0], [-1.0, 0.0]])
    ring = ",".join(letters[i] + letters[(i + 1) % 50] for i in range(50))
    assert vqtc.einsum(ring, *[turn] * 50) == -2
    with pytest.raises(vqtc.LimitError, match="limit of 64"):
        vqtc.einsum(",".join("i" * 65), *[np.ones(2)] * 65)


@on_ranks(3)
def test_a_late_operand_that_differs_is_refused(comm):
    vectors = [np.ones(2)] * 63 + [np.full(2, comm.rank)]
    with vqtc.Context(comm) as context:
        call = functools.partial(context.einsum, ",".join("i" * 64), *vectors)
        agreed_error(comm, call, vqtc.DisagreementError)
        call = functools.partial(context.einsum, "i,i,i", *vectors[:3], path=[(0, 2), (0, 1)])
        own = functools.partial(call, path=[(0, 1), (0, 1)]) if comm.rank else call
        assert "path" in str(agreed_error(comm, own, vqtc.DisagreementError))


@on_ranks(1, 2, 3)
def test_the_two_step_ccsd_term(comm):
    generator = np.random.default_rng(0)
    v, t, r = map(generator.standard_normal, [(5, 5, 19, 19), (19, 19, 5, 5), (19, 19, 5, 5)])
    expected = r + 0.25 * np.einsum("mnij,abmn->abij", np.einsum("mnef,efij->mnij", v, t), t)
    with vqtc.Context(comm) as context:
        v, t, residual = (context.einsum("...->...", x, split=0) for x in (v, t, r))
        context.einsum("mnef,efij,abmn->abij", v, t, t, out=residual, alpha=0.25, beta=1)
        steps = context.einsum("mnef,efij->mnij", v, t)
        context.einsum("mnij,abmn->abij", steps, t, out=r, alpha=0.25, beta=1)
        assert np.abs(residual.to_numpy() - expected).max() < 1e-10
        assert_same_bits(residual.to_numpy(), r)


@on_ranks(1, 2)
def test_a_weighted_product_runs_under_32_megabytes(comm):
    a, b, u, w = map(np.random.default_rng(0).random, [(10000, 100)] * 2 + [10000] * 2)
    with vqtc.Context(comm, memory_limit="32 MB") as context:
        plan = context.plan("ki,k,kj,k->ij", a, u, b, w)
        found, report = plan(a, u, b, w, report=True)
        assert report.peak_bytes <= 32e6
        assert np.allclose(found, a.T @ (b * (u * w)[:, None]), rtol=1e-12)
        assert plan.required_bytes < a.nbytes / 4
        assert_same_bits(plan(a, u, b, w, memory_limit=plan.required_bytes), found)


@on_ranks(1, 2, 3)
def test_an_intermediate_that_does_not_fit_is_sliced_or_refused(comm):
    arrays = [filled(wide_floats, shape) for shape in [(1500, 6), (6, 1400), (1400, 5)]]
    options = {"path": [(0, 1), (0, 1)], "root": 0}
    with vqtc.Context(comm) as context:
        a, b, c = (context.einsum("ij->ij", array, split=0) for array in arrays)
        whole = context.einsum("ij,jk,kl", a, b, c, **options)
        out = None if comm.rank else np.full((1500, 5), 7.0)
        plan = context.plan("ij,jk,kl", a, b, c, out=out, **options)
        assert plan.required_bytes < 1500 * 1400 * 8 / comm.size / 4
        short = plan.required_bytes - (comm.rank == comm.size - 1)
        refusal = agreed_error(
            comm, lambda: plan(a, b, c, out=out, memory_limit=short), vqtc.AdmissionError
        )
        assert refusal.required_bytes == refusal.cap + 1
        assert comm.rank or (out == 7).all()
        _, report = plan(a, b, c, out=out, memory_limit=plan.required_bytes, report=True)
        assert report.peak_bytes == plan.required_bytes
        assert comm.rank or out.tobytes() == whole.tobytes()


def test_a_refusal_counts_a_conversion_and_an_overlap():
    integers, square = np.ones((300, 300), int), np.ones((300, 300))
    call = functools.partial(vqtc.einsum, "ij,jk->ik", integers, square, out=square)
    with pytest.raises(vqtc.AdmissionError) as refusal:
        call(memory_limit=1000)
    assert (call(memory_limit=refusal.value.required_bytes) == 300).all()


@pytest.mark.parametrize("axes", [0, 1, (1, 0), ([0, -1], [-1, 0]), ((), ())])
def test_tensordot_is_numpys(axes):
    a, b = filled(small_integers, (4, 3, 3)), filled(small_integers, (3, 2, 4), np.complex128)
    assert np.array_equal(vqtc.tensordot(a, b, axes), np.tensordot(a, b, axes))
    for wrong in (2, 4, ([0, 0], [2, 2]), (3, 0)):
        with pytest.raises(vqtc.ArgumentError):
            vqtc.tensordot(a, b, wrong)


@on_ranks(1, 3)
def test_opt_einsum_takes_vqtc_as_a_back_end(comm):
    with vqtc.Context(comm) as context:
        for seed in range(12):
            subscripts, arrays, _ = random_chain(seed, small_integers)
            expected = np.einsum(subscripts, *arrays, optimize=True)
            found = opt_einsum.contract(subscripts, *arrays, backend="vqtc")
            assert np.array_equal(found, expected), seed
            operands = [spread(context, array, random.Random(seed)) for array in arrays]
            found = opt_einsum.contract(subscripts, *operands, backend="vqtc.collective")
            whole = found.to_numpy() if isinstance(found, vqtc.Tensor) else found
            assert np.array_equal(whole, expected), seed
