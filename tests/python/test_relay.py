"""Leaves that several ranks share, whose unfinished chains pass from rank to rank."""

import itertools

import numpy as np
from einsum_cases import filled, wide_floats
from support import DTYPES, assert_same_bits, on_ranks

import vqtc


def slab(comm, context, array, axis, order="C"):
    own = np.array_split(array, comm.size, axis)[comm.rank]
    return context.tensor(np.asarray(own, order=order), split=axis)


@on_ranks(2, 3)
def test_a_split_along_an_inner_summed_label_gives_the_serial_bits(comm):
    with vqtc.Context(comm) as context:
        for *dtypes, order in itertools.product(DTYPES, DTYPES, "CF"):
            a = filled(wide_floats, (7, 211, 500), dtypes[0])
            b = filled(wide_floats, (7, 211, 2), dtypes[1])
            left, right = (slab(comm, context, x, 1, order) for x in (a, b))
            for first, second in [(vqtc.conj, lambda x: x), (lambda x: x, vqtc.conj)]:
                operands = first(left), second(right)
                plan = context.plan("kli,klj->ij", *operands)
                assert "in 7 rounds, relaying" in plan.census().route
                assert_same_bits(plan(*operands), vqtc.einsum("kli,klj->ij", first(a), second(b)))


@on_ranks(2, 3)
def test_one_array_used_twice_relays_one_triangle(comm):
    a = filled(wide_floats, (20, 5, 3001), np.complex128)
    with vqtc.Context(comm) as context:
        own = slab(comm, context, a, 2)
        plan = context.plan("ikl,jkl->ij", vqtc.conj(own), own)
        found, report = plan(vqtc.conj(own), own, report=True)
        assert "relaying shared leaves, one triangle" in report.route
        assert_same_bits(found, vqtc.einsum("ikl,jkl->ij", vqtc.conj(a), a.copy()))


@on_ranks(2, 3)
def test_a_stream_may_have_an_index_in_both_a_relayed_leaf_and_the_next(comm):
    with vqtc.Context(comm) as context:
        for dtype in DTYPES:
            a, b = (filled(wide_floats, (61, width, 67), dtype) for width in (50, 1))
            operands = context.stream(provider=a), slab(comm, context, b, 0)
            plan = context.plan("Pia,Pja->ij", *operands)
            assert "relaying" in plan.census().route
            assert_same_bits(plan(*operands), vqtc.einsum("Pia,Pja->ij", a, b))
