"""What stands in for PySCF's `with_df`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pyscf import df, lib

from ..errors import ArgumentError, NonFiniteError, UnsupportedError
from . import _jk
from ._integrals import Integrals, describe_molecule
from ._share import Share

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._team import Array, Team


class DistributedDF(df.DF):  # type: ignore[misc]
    """A DF object whose `_cderi` is this rank's Share. Whatever needs that is collective."""

    _keys = {"team"}  # noqa: RUF012
    team: Team
    _cderi: Any
    _built_for: dict[str, Any]

    @classmethod
    def like(cls, source: Any, team: Team) -> DistributedDF:
        """Takes the settings of a DF object, and any tensor that it has read or computed."""
        if type(source) not in (df.DF, cls):
            kind = type(source)
            raise UnsupportedError(
                f"with_df is a {kind.__module__}.{kind.__name__}, but vqtc can stand in only for "
                "pyscf.df.DF: periodic, four-component and seminumerical fitting are not supported"
            )
        fitting: DistributedDF = lib.view(source, cls)
        fitting.team, fitting._rsh_df = team, {}
        if isinstance(fitting._cderi, Share) and fitting._cderi.team is not team:
            fitting._cderi = None
        return fitting

    @property
    def nbytes(self) -> int:
        """Local. The size of this rank's share of the tensor, or 0 until that is built."""
        return self._cderi.stack.nbytes if isinstance(self._cderi, Share) else 0

    def build(self) -> DistributedDF:
        with self.team.together():
            self.share()
        return self

    def get_naoaux(self) -> int:
        if not isinstance(self._cderi, Share):
            self.build()
        return int(self._cderi.fitted)

    def loop(self, blksize: int | None = None) -> Iterator[Array]:
        yield from self.build()._cderi.rows(blksize or self.blockdim)

    def get_jk(
        self,
        dm: Any,
        hermi: int = 1,
        with_j: bool = True,
        with_k: bool = True,
        direct_scf_tol: float = 1e-13,
        omega: float | None = None,
    ) -> tuple[Any, Any]:
        """Symmetry is read from the values, so `hermi` is not needed; nothing is screened."""
        if omega is not None and omega != self.mol.omega:
            with self.range_coulomb(omega) as attenuated:
                return attenuated.get_jk(dm, hermi, with_j, with_k)  # type: ignore[no-any-return]
        with self.team.together():
            asked = {"density": np.asarray(dm), "with_j": bool(with_j), "with_k": bool(with_k)}
            density = self.team.agreed("get_jk", **asked)["density"]
            share = self.share()
            parts = _real_matrices(density, share.panels.functions)
            if with_k:
                vk, traces = _jk.exchange(share, self._factorized(parts, dm))
            else:
                traces = _jk.fitted_densities(share, parts)
            return (
                _shaped_like(density, _jk.coulomb(share, traces)) if with_j else None,
                _shaped_like(density, vk) if with_k else None,
            )

    def _factorized(self, parts: Array, dm: Any) -> list[list[_jk.Term]]:
        """Rank 0's factors, since each rank's own would differ by a rotation."""
        terms = []
        if self.team.rank == 0:
            guesses = zip(parts, _jk.tagged_orbitals(dm, len(parts)), strict=True)
            terms = [_jk.factorize(self.team, *guess) for guess in guesses]
        return self.team.from_root("get_k", terms)

    def integrals(self) -> Integrals:
        self.auxmol = df.make_auxmol(self.mol, self.auxbasis)
        return Integrals(self.team, self.mol, self.auxmol)

    def share(self) -> Share:
        """Builds it if need be."""
        share = self.existing_share()
        if share is None:
            self.check_sanity()
            self.dump_flags()
            share = self._keep(Share.computed(self.team, self.integrals()))
        return share

    def existing_share(self) -> Share | None:
        """The share of a tensor that has been built for this molecule, or given to rank 0."""
        if isinstance(self._cderi_to_save, str):
            raise UnsupportedError(
                "_cderi_to_save needs the whole tensor on one rank; write it with pyscf.df.DF"
            )
        molecule = describe_molecule(self.mol)
        if isinstance(self._cderi, Share) and not all(
            np.array_equal(value, self._built_for[name]) for name, value in molecule.items()
        ):
            self._cderi = None  # It was changed in place, with no reset().
        built = isinstance(self._cderi, Share)
        self.team.agreed("the molecule", **molecule, tensor="built" if built else "to be built")
        if built:
            return self._cderi  # type: ignore[no-any-return]
        if self.team.from_root("_cderi", self._cderi is None):
            return None
        return self._keep(Share.loaded(self.team, lib.view(self, df.DF)))

    def _keep(self, share: Share) -> Share:
        with self.team.together():  # Either every rank has its share or none has.
            molecule = describe_molecule(self.mol)
        self._cderi, self._built_for = share, molecule
        return share


def _real_matrices(density: Any, functions: int) -> Array:
    """As [d, m, n]. Imaginary parts follow all the real ones."""
    if density.dtype.kind not in "biufc" or density.shape[-2:] != (functions, functions):
        raise ArgumentError(
            f"a density must be numbers of shape (..., {functions}, {functions}), "
            f"not {density.dtype} of shape {density.shape}"
        )
    if not np.isfinite(density).all():
        raise NonFiniteError("the density holds NaN or infinity; check what produced it")
    parts = [density.real, density.imag] if density.dtype.kind == "c" else density
    return np.asarray(parts, float).reshape(-1, functions, functions)


def _shaped_like(density: Any, matrices: Array) -> Any:
    """Undoes `_real_matrices`."""
    if density.dtype.kind != "c":
        return matrices.reshape(density.shape)
    real, imaginary = matrices.reshape(2, *density.shape)
    return real + 1j * imaginary
