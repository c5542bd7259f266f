"""PySCF's DF-MP2 objects, with the canonical energy computed on all the ranks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pyscf import lib
from pyscf.mp import dfmp2, dfromp2, dfump2, romp2

from ..errors import StateError, UnsupportedError
from ._fitting import DistributedDF
from ._pairs import Orbitals, pair_energies

if TYPE_CHECKING:
    from ._team import Team

_DISTRIBUTED = object()
"""Goes through PySCF's kernel in place of the integrals."""


def distribute_mp2(mp: Any, team: Team) -> Any:
    if not isinstance(mp, (dfmp2.DFRMP2, dfump2.DFUMP2, dfromp2.DFROMP2)):
        return mp
    mp._team, mp.stdout = team, mp._scf.stdout
    return lib.set_class(mp, (_DistributedMP2, type(mp)))


class _DistributedMP2(dfmp2.DFRMP2 if TYPE_CHECKING else object):  # type: ignore[misc]
    __name_mixin__ = "Vqtc"
    _team: Team
    mo_energy: Any

    def kernel(
        self, mo_energy: Any = None, mo_coeff: Any = None, eris: Any = None, with_t2: bool = False
    ) -> Any:
        """Collective. What needs all the amplitudes on one rank is left to PySCF, on each rank."""
        with self._team.together():
            if self.mo_energy is None:
                self.mo_energy = dfmp2.get_mo_energy(self._scf, self.mo_coeff, self.mo_occ)
            canonical = self._scf.converged and (self.exclude_t1 or self._reference_is_canonical())
            if canonical and eris is None and not with_t2:
                eris = _DISTRIBUTED
            self._team.agreed("MP2", method="vqtc's" if eris is _DISTRIBUTED else "PySCF's")
            return super().kernel(mo_energy, mo_coeff, eris, with_t2)

    def init_amps(
        self, mo_energy: Any = None, mo_coeff: Any = None, eris: Any = None, with_t2: bool = True
    ) -> Any:
        if eris is not _DISTRIBUTED:
            return super().init_amps(mo_energy, mo_coeff, eris, with_t2)
        fitting = self.with_df
        if not isinstance(fitting, DistributedDF):
            fitting = DistributedDF.like(fitting, self._team)
        same, opposite = pair_energies(fitting, self._active_orbitals(mo_energy, mo_coeff))
        energy = lib.tag_array(same + opposite, e_corr_ss=same, e_corr_os=opposite)
        if isinstance(self, romp2.ROMP2):
            energy = romp2.add_singles(self, energy)
        return energy, None

    def _active_orbitals(self, mo_energy: Any, mo_coeff: Any) -> list[Orbitals]:
        """Rank 0's, since the ranks' own may differ in sign. There is one entry for each spin."""
        split = self.split_mo_coeff(mo_coeff), self.split_mo_energy(mo_energy)
        spins = [split] if isinstance(self, dfmp2.DFRMP2) else zip(*split, strict=True)
        # PySCF splits into frozen occupied, occupied, virtual and frozen virtual.
        own = [Orbitals(c[1], c[2], e[1], e[2]) for c, e in spins]
        for spin in own:
            if np.iscomplexobj(spin.occupied):
                raise UnsupportedError("DF-MP2 needs real orbitals, here as in PySCF")
            self._team.agreed(
                "MP2",
                occupied_spectrum=spin.occupied_energies,
                virtual_spectrum=spin.virtual_energies,
            )
        return self._team.from_root("MP2", own)

    def reset(self, mol: Any = None) -> Any:
        self.mo_energy = None  # A scanner replaces the orbitals, but not their energies.
        return super().reset(mol)

    def make_rdm1(self, t2: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return super().make_rdm1(self._amplitudes(t2), *arguments, **keywords)

    def make_rdm2(self, t2: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return super().make_rdm2(self._amplitudes(t2), *arguments, **keywords)

    def _amplitudes(self, t2: Any) -> Any:
        if t2 is None and self.t2 is None:
            raise StateError("this needs the amplitudes: call kernel(with_t2=True) first")
        return self.t2 if t2 is None else t2
