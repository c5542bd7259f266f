"""Whole calculations through vqtc.pyscf, against PySCF's."""

import sys

import numpy as np
import pytest
from chemistry import WATER, assert_close, cation, molecule, solved, tight, with_orbitals_of
from pyscf import df, dft, mcscf, mp, scf, tdscf
from support import on_ranks

import vqtc
from vqtc.pyscf import density_fit

BENT = "O 0 0 0; H 0 0.8 -0.5; H 0 -0.7 -0.5"
METHODS = {
    "RHF with symmetry": lambda: scf.RHF(molecule(symmetry=True)).density_fit(),
    "UHF": lambda: scf.UHF(cation()).density_fit("weigend"),
    "ROHF": lambda: scf.ROHF(cation()).density_fit(),
    "GHF": lambda: scf.GHF(molecule()).density_fit(),
    "one electron": lambda: scf.UHF(molecule("H", spin=1)).density_fit(),
    "J only": lambda: scf.RHF(molecule()).density_fit(only_dfj=True),
    "second order": lambda: scf.RHF(molecule()).density_fit().newton(),
    "PBE": lambda: dft.RKS(molecule(), "pbe").density_fit(),
    "UKS B3LYP": lambda: dft.UKS(cation(), "b3lyp").density_fit(),
    "CAM-B3LYP": lambda: dft.RKS(molecule(), "camb3lyp").density_fit(),
}


def distributed(comm, reference, **options):
    """With the reference's orbitals, and no tensor yet."""
    mf = density_fit(reference.undo_df(), comm, **options)
    return with_orbitals_of(reference, mf)


@on_ranks(2)
@pytest.mark.parametrize("method", METHODS)
def test_scf_energies(comm, method):
    mf = density_fit(tight(METHODS[method]()), comm).run()
    assert mf.converged
    assert mf.with_df.nbytes or mf.mol.nelectron == 1
    assert_close(mf.e_tot, tight(METHODS[method]()).kernel(), 1e-9)


def test_without_mpi():
    assert_close(density_fit(tight(scf.RHF(molecule()))).kernel(), solved().e_tot)


@on_ranks(3)
def test_ranks_stay_in_step_on_a_degenerate_state_despite_rounding(comm):
    mf = tight(scf.UHF(molecule("O 0 0 0; H 0 0 0.97", spin=1)))
    noise = np.random.default_rng(comm.rank).standard_normal((11, 11))
    core = mf.get_hcore() + 1e-14 * (noise + noise.T)
    expected = mf.density_fit().kernel()
    mf.get_hcore = lambda *_: core
    mf = density_fit(mf, comm).run()
    assert_close(mf.e_tot, expected, 1e-9)
    assert np.array_equal(mf.mo_coeff, comm.bcast(mf.mo_coeff))


@on_ranks(2)
def test_only_rank_0_writes_the_checkpoint_and_the_log(comm, tmp_path, capsys):
    mf = scf.RHF(molecule()).set(chkfile=str(tmp_path / f"{comm.rank}.chk"), verbose=3)
    density_fit(mf.set(stdout=sys.stdout), comm).run()
    assert (tmp_path / f"{comm.rank}.chk").exists() == (comm.rank == 0)
    again = density_fit(mf.set(init_guess="chkfile"), comm).run()
    assert again.cycles == 1
    assert ("converged SCF energy" in capsys.readouterr().out) == (comm.rank == 0)


@on_ranks(2)
def test_scanners_and_gradients(comm):
    mf = density_fit(tight(scf.RHF(molecule())), comm)
    scan, scan_mp2 = mf.Gradients().as_scanner(), mf.run().MP2().as_scanner()
    for geometry in (BENT, WATER):
        reference = tight(scf.RHF(molecule(geometry)).density_fit()).run()
        energy, gradient = scan(geometry)
        assert_close(energy, reference.e_tot)
        assert_close(gradient, reference.Gradients().kernel(), 1e-6)
        assert_close(scan_mp2(geometry), reference.MP2().run().e_tot, 1e-7)


@on_ranks(2)
def test_methods_that_pyscf_builds_on_the_tensor(comm):
    methods = (
        lambda mf: mf.TDA().run(nstates=2).e,
        lambda mf: mf.CCSD().run(max_cycle=2).e_corr,
        lambda mf: mf.CASCI(2, 2).kernel()[0],
        lambda mf: mp.MP2(mf).run().e_corr,
        lambda mf: mf.undo_df().MP2().run().e_corr,
        lambda mf: mf.to_uhf().MP2().run().e_corr,
    )
    mf = distributed(comm, solved())
    for method in methods:
        assert_close(method(mf), method(solved()), 1e-8)


@on_ranks(2)
@pytest.mark.parametrize("first_to_stop", [0, 1])
def test_a_solver_that_stops_early_on_one_rank_fails_on_all(comm, first_to_stop):
    """The barrier would otherwise wait for a rank that waits for J and K."""
    mf, cycles, hook = distributed(comm, solved()), 1 + (comm.rank != first_to_stop), sys.gettrace()
    for solver in (
        tdscf.rhf.TDA(mf).set(nstates=2, max_cycle=cycles),
        mcscf.CASSCF(mf, 2, 2).set(max_cycle_macro=cycles),
    ):
        with pytest.raises(vqtc.DisagreementError, match="rank 0 is at"):
            solver.run()
        comm.Barrier()
    assert_close(mf.TDA().run(nstates=2).e, solved().TDA().run(nstates=2).e, 1e-8)
    assert sys.gettrace() is hook


@on_ranks(1, 3)
@pytest.mark.parametrize(("kind", "spin"), [("RHF", 0), ("UHF", 1), ("ROHF", 1)])
def test_mp2(comm, kind, spin):
    reference = solved(kind, spin)
    mf = distributed(comm, reference)
    mf.with_df.build()
    for frozen, auxbasis in ((None, None), (1, None), ([0, 1, 2, 3, 12], None), (1, "cc-pvdz-ri")):
        ours, theirs = mf.MP2(frozen, auxbasis).run(), reference.DFMP2(frozen)
        if auxbasis:
            theirs.with_df = df.DF(reference.mol, auxbasis)
        theirs.run()
        assert ours.t2 is None
        for energy in ("e_tot", "e_corr_ss", "e_corr_os"):
            assert_close(getattr(ours, energy), getattr(theirs, energy))
    assert mf.with_df.nbytes


@on_ranks(2)
def test_mp2_with_orbitals_that_differ_in_sign_between_ranks(comm):
    mf = distributed(comm, solved())
    mf.mo_coeff = mf.mo_coeff * (-1) ** (comm.rank * np.arange(13))
    assert_close(mf.MP2().kernel()[0], solved().MP2().kernel()[0])
    with pytest.raises(vqtc.DisagreementError, match="occupied spectrum"):
        mf.MP2(frozen=comm.rank).run()


@on_ranks(2)
def test_mp2_that_needs_amplitudes(comm):
    mf = distributed(comm, solved())
    calculation = mf.MP2().run()
    with pytest.raises(vqtc.StateError, match="with_t2=True"):
        calculation.make_rdm1()
    calculation.kernel(with_t2=True)
    assert_close(calculation.make_rdm1(), solved().MP2().run().make_rdm1())
    unconverged = solved().copy().set(converged=False)
    assert_close(mf.set(converged=False).MP2().kernel()[0], unconverged.MP2().kernel()[0])


@on_ranks(2)
@pytest.mark.parametrize("stored", [True, False])
def test_mp2_in_the_least_memory(comm, stored):
    def energy(limit):
        mf = distributed(comm, solved("UHF", 1), memory_limit=limit)
        if stored:
            mf.with_df.build()
        return mf.MP2().kernel()[0]

    with pytest.raises(vqtc.AdmissionError, match="DF-MP2") as refusal:
        energy("3MiB")
    assert_close(energy(refusal.value.required_bytes), solved("UHF", 1).MP2().kernel()[0])
    with pytest.raises(vqtc.AdmissionError):
        energy(refusal.value.required_bytes - 1)


@on_ranks(3)
@pytest.mark.parametrize("culprit", [0, 2])
def test_an_exception_on_one_rank_reaches_all_and_loses_nothing(comm, culprit, monkeypatch):
    def fail(*_, **__):
        raise OSError("disk full")

    def fails_everywhere(owner, name, action):
        with monkeypatch.context() as patch:
            if comm.rank == culprit:
                patch.setattr(owner, name, fail)
            with pytest.raises(vqtc.ProviderError, match=f"rank {culprit}: .*disk full") as error:
                action()
        assert isinstance(error.value.__cause__, OSError) == (comm.rank == culprit)

    mf = density_fit(tight(scf.RHF(molecule())), comm)
    fails_everywhere(vqtc.pyscf._integrals.moleintor, "getints3c", mf.kernel)
    fails_everywhere(mf, "callback", mf.kernel)
    fails_everywhere(mf, "_finalize", mf.kernel)
    assert_close(mf.kernel(), solved().e_tot)
    fails_everywhere(np, "divide", mf.MP2().kernel)
    assert_close(mf.MP2().kernel()[0], solved().MP2().kernel()[0], 1e-7)


@on_ranks(2)
def test_ranks_with_different_jobs_are_told_so(comm):
    def pick(*choices):
        return choices[comm.rank]

    jobs = {
        "geometry": scf.RHF(molecule(pick(WATER, BENT))),
        "auxiliary basis": scf.RHF(molecule()).density_fit(pick("weigend", "cc-pvdz-ri")),
        "density": scf.RHF(molecule(charge=pick(0, 2))),
        "get_veff": dft.RKS(molecule(), pick("lda", "pbe")).density_fit("weigend"),
        "rank 0 is at the end": scf.RHF(molecule()).set(max_cycle=pick(1, 2)),
    }
    for difference, mf in jobs.items():
        with pytest.raises(vqtc.DisagreementError, match=difference):
            density_fit(tight(mf), comm).run()
