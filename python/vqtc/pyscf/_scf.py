"""The SCF object that every rank runs, held in step with rank 0's."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING, Any

from pyscf import lib, scf
from pyscf.soscf import newton_ah

from ..errors import ArgumentError, UnsupportedError
from ._fitting import DistributedDF
from ._mp2 import distribute_mp2
from ._team import Team, require_close

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._arguments import Size


def density_fit(
    mf: Any, comm: Any = None, *, auxbasis: Any = None, memory_limit: Size | None = None
) -> Any:
    """Collective. Like `mf.density_fit(auxbasis)`, with the tensor divided among the ranks.

    Gives a new SCF object, whose J, K and `MP2()` run through vqtc. An `mf` that is already
    density-fitted keeps its settings. `comm` is an mpi4py communicator or a Context; the default
    is COMM_WORLD if mpi4py is initialised, and otherwise serial. `memory_limit` bounds each rank's
    share of the tensor together with the work arrays.
    """
    team = Team(comm, memory_limit)
    with team.together():
        if not isinstance(mf, scf.hf.SCF):
            raise ArgumentError(f"mf must be a PySCF SCF object, not {type(mf).__name__}")
        return _distributed(mf, team, auxbasis)


def _distributed(mf: Any, team: Team, auxbasis: Any = None) -> Any:
    if isinstance(mf, newton_ah._CIAH_SOSCF):
        if not getattr(mf._scf, "with_df", None):
            raise UnsupportedError(
                "density fitting after newton() fits only the orbital Hessian; "
                "write vqtc.pyscf.density_fit(mf).newton()"
            )
        return _distributed(mf.undo_soscf(), team, auxbasis).newton()
    mf = mf.copy() if getattr(mf, "with_df", None) else mf.density_fit(auxbasis)
    mf.with_df, mf._team = DistributedDF.like(mf.with_df, team), team
    if auxbasis is not None:
        mf.with_df.auxbasis = auxbasis
    if team.rank and mf.stdout is sys.stdout:
        mf.stdout = mf.with_df.stdout = _Nowhere()
    return mf if isinstance(mf, _InStep) else lib.set_class(mf, (_InStep, type(mf)))


class _Nowhere(io.TextIOBase):
    """Takes the log of the ranks after the first, which would repeat rank 0's."""

    def write(self, text: str) -> int:
        return len(text)


def _roots_while_solving(name: str, compared: bool) -> Callable[..., Any]:
    """A method that gives rank 0's result inside `scf`, and is PySCF's own, and local, outside."""

    def method(self: _InStep, *arguments: Any, **keywords: Any) -> Any:
        result = getattr(super(_InStep, self), name)(*arguments, **keywords)
        if not self._solving:
            return result
        if compared:
            return self._team.agreed(name, result=result)["result"]
        return self._team.from_root(name, result)

    return method


class _InStep(scf.hf.SCF if TYPE_CHECKING else object):  # type: ignore[misc]
    """Gives every rank rank 0's version of all that steers an iteration.

    Otherwise a last bit could make ranks occupy different degenerate orbitals, or stop in
    different cycles.
    """

    __name_mixin__ = "Vqtc"
    _team: Team
    _solving = False

    eig = _roots_while_solving("eig", compared=False)
    get_grad = _roots_while_solving("get_grad", compared=False)
    energy_tot = _roots_while_solving("energy_tot", compared=True)

    def scf(self, dm0: Any = None, **keywords: Any) -> Any:
        team = self._team
        # The ranks may all have named the same checkpoint file.
        chkfile = {"chkfile": None} if team.rank else {}
        with team.together(), lib.temporary_env(self, _solving=True, **chkfile):
            start = team.from_root("the SCF", dm0)
            if team.rank and dm0 is not None:
                require_close("the initial density", dm0, start)
            return super().scf(start, **keywords)

    def get_init_guess(self, *arguments: Any, **keywords: Any) -> Any:
        if self._solving and self._team.rank:
            return self._team.from_root("the initial guess", None)
        guess = super().get_init_guess(*arguments, **keywords)
        return self._team.from_root("the initial guess", guess) if self._solving else guess

    def get_veff(self, *arguments: Any, **keywords: Any) -> Any:
        return self._roots_result("get_veff", super().get_veff, *arguments, **keywords)

    def gen_response(self, *arguments: Any, **keywords: Any) -> Callable[[Any], Any]:
        respond = super().gen_response(*arguments, **keywords)
        return lambda densities: self._roots_result("the response", respond, densities)

    def _roots_result(
        self, task: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        with self._team.together():
            return self._team.agreed(task, result=function(*arguments, **keywords))["result"]

    def density_fit(self, *arguments: Any, **keywords: Any) -> Any:
        return _distributed(super().density_fit(*arguments, **keywords), self._team)

    def undo_df(self) -> Any:
        mf = super().undo_df()
        return lib.view(mf, lib.drop_class(type(mf), _InStep))

    def DFMP2(self, *arguments: Any, **keywords: Any) -> Any:
        return distribute_mp2(super().DFMP2(*arguments, **keywords), self._team)

    def MP2(self, frozen: Any = None, auxbasis: Any = None) -> Any:
        """With `auxbasis`, MP2 has a fit of its own, and the SCF keeps its tensor."""
        mp = self.DFMP2(frozen)
        if auxbasis is not None:
            mp.with_df = mp.with_df.copy()
            mp.with_df.auxbasis = auxbasis
        return mp
