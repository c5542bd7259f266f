"""The MP2 energy, as a sum over pairs (i, j) of occupied orbitals.

The orbitals i are dealt round the ranks, each with its B[a, P]. Those of j are then shown to all
the ranks a batch at a time, and (ia|jb) is made and used up a few pairs at a time.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pyscf.mp import dfmp2

from ._panels import Panels
from ._slices import batches, items_of, length, shell_batches

if TYPE_CHECKING:
    from ._fitting import DistributedDF
    from ._integrals import Integrals
    from ._share import Share
    from ._team import Array, Team

_TASK = "DF-MP2"
_CACHED_WORDS = 1 << 16
_BATCH_WORDS = 1 << 22
# Large, because PySCF's threads spin on vqtc's cores for a while after each batch of integrals.
_INTEGRAL_WORDS = 1 << 23
_FUNCTIONS_AT_A_TIME = 16


class Orbitals(NamedTuple):
    """The active orbitals of one spin."""

    occupied: Array
    virtual: Array
    occupied_energies: Array
    virtual_energies: Array

    @property
    def gaps(self) -> Array:
        return self.occupied_energies[:, None] - self.virtual_energies


class _Dealt:
    """B[i, a, P] for one spin, with orbital i on rank i % ranks."""

    def __init__(self, team: Team, orbitals: Orbitals, fitted: int) -> None:
        self.team, self.gaps = team, orbitals.gaps
        self.own = team.zeros((*self.gaps.shape, fitted), split=0, block=1)
        team.hold(self, _dealt_words(team, orbitals, fitted))

    def part(self, occupied: slice) -> tuple[Array, dict[str, int]]:
        """What this rank has of some orbitals, and their placement."""
        rank, ranks = self.team.rank, self.team.ranks
        first, stop = (len(range(rank, end, ranks)) for end in (occupied.start, occupied.stop))
        return self.own[first:stop], {"split": 0, "block": 1, "source": occupied.start % ranks}


def pair_energies(fitting: DistributedDF, spins: list[Orbitals]) -> tuple[float, float]:
    """Collective. The same-spin and opposite-spin energies. One spin stands for a closed shell."""
    team, closed_shell = fitting.team, len(spins) == 1
    spins = [spin for spin in spins if spin.gaps.size]
    if not spins:
        return 0.0, 0.0
    share = fitting.existing_share()
    if share is None:
        dealt = _from_integrals(team, fitting.integrals(), spins)
    else:
        dealt = _from_share(share, spins)
    sums = [_sum_over_pairs(spin, spin) for spin in dealt]
    same = sum(direct - exchanged for direct, exchanged in sums)
    if closed_shell:
        return same, sums[0][0]
    return same / 2, _sum_over_pairs(*dealt)[0] if len(dealt) == 2 else 0.0


def _dealt_words(team: Team, orbitals: Orbitals, fitted: int) -> int:
    occupied, virtual = len(orbitals.occupied_energies), len(orbitals.virtual_energies)
    return math.ceil(occupied / team.ranks) * virtual * fitted


def _room(team: Team, spins: list[Orbitals], fitted: int) -> tuple[int, int]:
    """The words that the orbitals will take, and the least that summing needs, them included."""
    kept = sum(_dealt_words(team, spin, fitted) for spin in spins)
    virtual = max(len(spin.virtual_energies) for spin in spins)
    return kept, kept + _pair_words(virtual) + virtual * fitted


def _from_share(share: Share, spins: list[Orbitals]) -> list[_Dealt]:
    team = share.team
    kept, later = _room(team, spins, share.fitted)
    each, most = share.panels.functions * share.most_fitted, share.panels.most_orbitals
    width = team.batch(_TASK, fixed=kept, each=each, least=1, most=most, later=later)
    dealt = [_Dealt(team, spin, share.fitted) for spin in spins]
    for spin, target in zip(spins, dealt, strict=True):
        for occupied in batches(len(spin.gaps), width):
            half = share.panels.transform(team, share.stack, spin.occupied[:, occupied])
            part, placement = target.part(occupied)
            operands = team.tensor(half, split=2), spin.virtual
            team.einsum("miP,ma->iaP", *operands, out=part, **placement)
            del half, operands  # The limit has room for one batch.
    return dealt


def _from_integrals(team: Team, integrals: Integrals, spins: list[Orbitals]) -> list[_Dealt]:
    """Transforms first and fits afterwards, so that no tensor over atomic orbitals is held."""
    panels, offsets = Panels(integrals.functions), integrals.auxiliary_offsets
    count = integrals.auxiliary_functions
    kept, later = _room(team, spins, count)
    unfitted = sum(spin.gaps.size for spin in spins) * integrals.most_functions
    step = team.batch(
        _TASK,
        fixed=kept + unfitted + count * integrals.most_fitted,
        each=2 * panels.size + max(spin.occupied.size for spin in spins),
        least=int(np.diff(offsets).max()),
        most=_INTEGRAL_WORDS // panels.size,
        later=later,
    )
    fit = team.tensor(integrals.fit_matrix(dfmp2.THRESH_LINDEP), split=0)
    dealt = [_Dealt(team, spin, fit.shape[0]) for spin in spins]
    own = items_of(offsets, integrals.own_shells)
    transformed = [np.empty((*spin.gaps.shape, length(own))) for spin in spins]
    for shells in shell_batches(offsets, integrals.own_shells, step):
        targets = [whole[:, :, items_of(offsets - own.start, shells)] for whole in transformed]
        packed = integrals.compute(integrals.orbital_shells, shells)
        _transform(team, panels, packed, spins, targets)
        del packed
    for target, whole in zip(dealt, transformed, strict=True):
        part, placement = target.part(slice(0, len(whole)))
        team.einsum("iaQ,PQ->iaP", team.tensor(whole, split=2), fit, out=part, **placement)
    return dealt


def _transform(
    team: Team, panels: Panels, packed: Array, spins: list[Orbitals], targets: list[Array]
) -> None:
    """Local. From (mn|Q) to (ia|Q), in steps that stay in the cache."""
    for few in batches(packed.shape[1], _FUNCTIONS_AT_A_TIME):
        stack = panels.stacked(packed[:, few])
        for spin, target in zip(spins, targets, strict=True):
            half = panels.transform(team, stack, spin.occupied)
            team.local("miQ,ma->iaQ", half, spin.virtual, out=target[:, :, few])
            del half
        del stack


def _pair_words(virtual: int) -> int:
    """The integrals and the amplitudes of the pairs that are summed at a time."""
    return 2 * max(_CACHED_WORDS, virtual**2)


def _sum_over_pairs(left: _Dealt, right: _Dealt) -> tuple[float, float]:
    """The sums of t (ia|jb) and, within one spin, of t (ib|ja)."""
    team, same = left.team, left is right
    virtuals = left.gaps.shape[1], right.gaps.shape[1]
    group = max(1, _CACHED_WORDS // math.prod(virtuals))
    each = virtuals[1] * right.own.shape[2]
    most = max(2 * team.ranks, _BATCH_WORDS // each)
    step = team.batch(_TASK, fixed=_pair_words(max(virtuals)), each=each, least=1, most=most)
    buffers = np.empty((2, min(group, len(right.gaps)), *virtuals))
    sums = np.zeros((len(left.own), len(right.gaps), 2))
    for shown in batches(len(right.gaps), step):
        part, placement = right.part(shown)
        others = team.gathered(part, **placement)
        for row, i in enumerate(range(team.rank, len(left.gaps), team.ranks)):
            stop = min(shown.stop, i + 1) if same else shown.stop
            for start in range(shown.start, stop, group):
                js = slice(start, min(start + group, stop))
                integrals, amplitudes = buffers[:, : length(js)]
                factors = others[js.start - shown.start : js.stop - shown.start]
                team.local("aP,jbP->jab", left.own[row], factors, out=integrals)
                np.add(left.gaps[i, :, None], right.gaps[js, None, :], out=amplitudes)
                np.divide(integrals, amplitudes, out=amplitudes)
                sums[row, js, 0] = np.einsum("jab,jab->j", amplitudes, integrals)
                if same:
                    sums[row, js, 1] = np.einsum("jab,jba->j", amplitudes, integrals)
        others = factors = part  # The limit has room for one batch.
    sums = team.gathered(sums, split=0, block=1)
    if same:
        sums[np.tril_indices(len(sums), -1)] *= 2  # (i, j) stands for (j, i) too.
    direct, exchanged = sums.sum(axis=(0, 1))
    return float(direct), float(exchanged)
