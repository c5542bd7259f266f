"""The Coulomb and exchange matrices of real densities.

J = sum over P of B[P] * trace(B[P] @ D)
K = sum over P of B[P] @ D @ B[P] = (B @ L) @ (B @ R).T,  where D = L @ R.T
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._slices import batches, length

if TYPE_CHECKING:
    from ._share import Share
    from ._team import Array, Team

_EPSILON = float(np.finfo(float).eps)


class Term(NamedTuple):
    """`sign * left @ right.T`. Where `right` is `left`, K takes half the work."""

    left: Array
    right: Array
    sign: int = 1


def factorize(team: Team, density: Array, orbitals: Array | None) -> list[Term]:
    """Local. Thin terms that add up to the density. `orbitals @ orbitals.T` is a guess at it."""
    noise = _EPSILON * math.sqrt(len(density))
    rounding = 4 * noise * abs(density).max()
    if orbitals is not None:
        # A density that is changed in place keeps the orbitals that PySCF tagged it with.
        product = team.local("mi,ni->mn", orbitals, orbitals, out=np.empty(density.shape))
        if abs(product - density).max() <= rounding:
            return [Term(orbitals, orbitals)]
    if abs(density - density.T).max() > rounding:
        left, values, right = np.linalg.svd(density)
        kept = values > noise * values[0]
        return [Term(left[:, kept] * values[kept], right[kept].T)]
    values, vectors = np.linalg.eigh(density)
    terms = []
    for sign in (1, -1):
        kept = sign * values > noise * abs(values).max()
        factor = vectors[:, kept] * np.sqrt(sign * values[kept])
        terms.append(Term(factor, factor, sign))
    return terms


def tagged_orbitals(dm: Any, count: int) -> list[Array | None]:
    """For each of `count` densities, its occupied orbitals times the roots of their occupations."""
    orbitals, occupations = (np.asarray(getattr(dm, tag, None)) for tag in ("mo_coeff", "mo_occ"))
    if (
        orbitals.dtype != float
        or orbitals.ndim < 2
        or orbitals.shape[-1:] != occupations.shape[-1:]
    ):
        return [None] * count
    orbitals = orbitals.reshape(-1, *orbitals.shape[-2:])
    occupations = occupations.reshape(-1, occupations.shape[-1])
    if (len(orbitals), len(occupations), count) == (1, 1, 2):  # ROHF has one set for both spins.
        orbitals, occupations = orbitals[[0, 0]], np.clip(occupations - [[0], [1]], 0, 1)
    if orbitals.shape[:2] != (count, np.shape(dm)[-1]) or len(occupations) != count:
        return [None] * count
    return [c[:, n > 0] * np.sqrt(n[n > 0]) for c, n in zip(orbitals, occupations, strict=True)]


def fitted_densities(share: Share, densities: Array) -> Array:
    """Local. Gives trace(B[P] @ D) as [d, P]."""
    traces = np.empty((len(densities), length(share.own)))
    return share.team.local("dx,xP->dP", share.panels.fold(densities), share.stack, out=traces)


def coulomb(share: Share, traces: Array) -> Array:
    team, folded = share.team, np.empty((len(traces), share.panels.size))
    operands = team.tensor(share.stack, split=1), team.tensor(traces, split=1)
    return share.panels.unfold(team.einsum("xP,dP->dx", *operands, out=folded))


def exchange(share: Share, factorized: list[list[Term]]) -> tuple[Array, Array]:
    """Gives K, and `fitted_densities`, which its intermediates yield without a pass over B."""
    team, functions = share.team, share.panels.functions
    two_sided = any(term.right is not term.left for terms in factorized for term in terms)
    width = team.batch(
        "the exchange matrix",
        fixed=0,
        each=(1 + two_sided) * functions * share.most_fitted,
        least=1,
        most=share.panels.most_orbitals,
    )
    matrices = np.zeros((len(factorized), functions, functions))
    traces = np.zeros((len(factorized), length(share.own)))
    for terms, matrix, trace in zip(factorized, matrices, traces, strict=True):
        for term in terms:
            for columns in batches(term.left.shape[1], width):
                _add_columns(share, term, columns, matrix, trace)
    return matrices, traces


def _add_columns(share: Share, term: Term, columns: slice, matrix: Array, trace: Array) -> None:
    team, panels = share.team, share.panels
    half = panels.transform(team, share.stack, term.left[:, columns])
    team.local("miP,mi->P", half, term.sign * term.right[:, columns], out=trace, beta=1)
    left = right = team.tensor(half, split=2)
    if term.right is not term.left:
        right = team.tensor(panels.transform(team, share.stack, term.right[:, columns]), split=2)
    # With P outermost in the sum, a rank's terms are consecutive and stay where they are.
    team.einsum("miP,niP->mn", left, right, out=matrix, alpha=term.sign, beta=1, order="Pi")
