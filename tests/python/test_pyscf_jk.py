"""J, K and the tensor of vqtc.pyscf, against PySCF's."""

import tracemalloc

import numpy as np
import pytest
from chemistry import assert_close, molecule, solved
from pyscf import df, lib, scf
from support import on_ranks

import vqtc
from vqtc.pyscf import density_fit

N = 13  # Water in 6-31G.


def random(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape)


def fitted(comm, mol=None, **options):
    return density_fit(scf.RHF(mol or molecule()), comm, **options)


def assert_same_jk(ours, theirs, dm, within=1e-10, **options):
    matrices = zip(ours.get_jk(dm=dm, **options), theirs.get_jk(dm=dm, **options), strict=True)
    for mine, expected in matrices:
        assert_close(mine, expected, within)


def densities():
    square = random(N, N)
    yield solved().make_rdm1(), 1
    yield solved("UHF", 1).make_rdm1(), 1
    yield solved("ROHF", 1).make_rdm1(), 1
    yield np.array(solved().make_rdm1()), 1
    yield square + square.T, 1
    yield square - square.T, 2
    yield random(N, 2) @ random(2, N), 0
    yield random(2, 3, N, N), 0
    yield [square, square.T], 0
    yield square + 1j * random(1, N, N), 0
    yield np.zeros((N, N)), 1


@on_ranks(1, 3)
def test_every_kind_of_density(comm):
    mf = fitted(comm)
    for dm, hermi in densities():
        assert_same_jk(mf, solved(), dm, hermi=hermi)
        vj, vk = solved().get_jk(dm=dm, hermi=hermi)
        assert_close(mf.get_j(dm=dm, hermi=hermi), vj)
        assert_close(mf.get_k(dm=dm, hermi=hermi), vk)
    assert_close(mf.get_k(dm=np.eye(N, dtype=int)), solved().get_k(dm=np.eye(N)))
    assert mf.get_jk(dm=np.empty((0, N, N)))[1].shape == (0, N, N)


@on_ranks(2)
def test_orbitals_that_no_longer_match_their_density_are_ignored(comm):
    dm = solved().make_rdm1()
    dm[0, 0] += 1
    assert_close(fitted(comm).get_k(dm=dm), solved().get_k(dm=np.array(dm)))


@on_ranks(2, 3)
def test_same_bits_as_on_one_rank(comm):
    from mpi4py import MPI

    mol = molecule(basis="cc-pvdz")
    dm = random(24, 24)
    options = {"auxbasis": "aug-cc-pvqz-jkfit"}  # More than one leaf of the sums over P.
    alone = comm.bcast(fitted(MPI.COMM_SELF, mol, **options).get_jk(dm=dm, hermi=0))
    assert np.array_equal(fitted(comm, mol, **options).get_jk(dm=dm, hermi=0), alone)


@on_ranks(2)
def test_range_separation_and_cartesian_functions(comm):
    mf, dm = fitted(comm), solved().make_rdm1()
    for omega in (0.3, -0.3, 0):
        assert_same_jk(mf, solved(), dm, 1e-8, omega=omega)
    assert_same_jk(mf, solved(), dm)
    mol = molecule("Ne", "cc-pvdz", cart=True)
    assert_same_jk(fitted(comm, mol), scf.RHF(mol).density_fit(), random(15, 15), 1e-8, hermi=0)


@on_ranks(3)
def test_a_linearly_dependent_auxiliary_basis(comm):
    twice = {"auxbasis": ("weigend", "weigend")}
    mf, reference = fitted(comm, **twice), scf.RHF(molecule()).density_fit(**twice)
    assert_same_jk(mf, reference, solved().make_rdm1())
    assert mf.with_df.get_naoaux() == reference.with_df.get_naoaux() == mf.with_df.auxmol.nao // 2


@on_ranks(7)
def test_more_ranks_than_work(comm):
    mol, auxbasis = molecule("H 0 0 0; H 0 0 0.74", "sto-3g"), [[0, [1.0, 1.0]]]
    mf = fitted(comm, mol, auxbasis=auxbasis).run(chkfile=None)
    reference = scf.RHF(mol).density_fit(auxbasis).run(chkfile=None)
    assert comm.allreduce(int(mf.with_df.nbytes > 0)) == 2
    assert_close(mf.e_tot, reference.e_tot)
    expected = reference.MP2().kernel()[0]
    assert_close(mf.MP2().kernel()[0], expected)
    mf.with_df.reset()
    assert_close(mf.MP2().kernel()[0], expected)


@on_ranks(3)
def test_loop_gives_the_whole_tensor_in_blocks_of_each_ranks_choosing(comm):
    size, fitting = (5, 33, 1000)[comm.rank], fitted(comm).with_df
    blocks = zip(fitting.loop(size), solved().with_df.loop(size), strict=True)
    for ours, theirs in blocks:
        assert_close(ours, theirs, 1e-8)
    for whole in (np.asarray, lambda tensor: tensor[:1], lambda tensor: tensor.flags):
        with pytest.raises(vqtc.UnsupportedError, match="in shares"):
            whole(fitting._cderi)


@on_ranks(3)
def test_a_tensor_that_rank_0_was_given_is_dealt_out(comm, tmp_path):
    model = scf.RHF(molecule()).density_fit()
    model.with_df._cderi = tensor = random(40, N * (N + 1) // 2)
    with lib.H5FileWrap(path := str(tmp_path / "cderi.h5"), "w") as file:
        file["j3c"] = tensor
    for given in (tensor, path):
        mf = fitted(comm)
        mf.with_df._cderi = given if comm.rank == 0 else None
        assert_same_jk(mf, model, random(N, N), hermi=0)
    assert_same_jk(density_fit(model, comm), model, random(N, N), hermi=0)
    assert model.with_df._cderi is tensor


@on_ranks(2)
def test_a_change_of_geometry_or_auxiliary_basis_rebuilds_the_tensor(comm):
    mf, dm = fitted(comm), solved().make_rdm1()
    mf.get_jk(dm=dm)
    mf.mol.set_geom_("O 0 0 0; H 0 0.8 -0.5; H 0 -0.7 -0.5")  # With no reset().
    assert_same_jk(mf, scf.RHF(mf.mol).density_fit(), dm)
    other = mf.density_fit("weigend")
    assert_same_jk(other, scf.RHF(mf.mol).density_fit("weigend"), dm)
    assert 0 < other.with_df.nbytes < mf.with_df.nbytes


@on_ranks(4)
def test_a_rank_never_holds_much_more_than_its_share(comm):
    mol = molecule([("He", (0, 0, 2 * z)) for z in range(16)], "cc-pvdz")
    mf = fitted(comm, mol, auxbasis="weigend")
    mf.with_df.auxmol = auxiliary = df.make_auxmol(mol, "weigend")
    whole = 8 * auxiliary.nao * mol.nao * (mol.nao + 1) // 2
    tracemalloc.start()
    try:
        mf.with_df.build()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert whole / 4 < mf.with_df.nbytes < 1.35 * whole / 4
    assert peak < 1.5 * mf.with_df.nbytes


@on_ranks(1, 2)
def test_the_least_memory_runs_and_one_byte_less_is_refused(comm):
    dm = random(N, N)
    with pytest.raises(vqtc.AdmissionError, match="raise it, or use more ranks") as refusal:
        fitted(comm, memory_limit="1MiB").get_jk(dm=dm)
    least = refusal.value.required_bytes
    assert_same_jk(fitted(comm, memory_limit=least), solved(), dm, hermi=0)
    with pytest.raises(vqtc.AdmissionError):
        fitted(comm, memory_limit=least - 1 if comm.rank == comm.size - 1 else None).get_jk(dm=dm)
    with vqtc.Context(comm, memory_limit=least - 1) as context, pytest.raises(vqtc.AdmissionError):
        fitted(context).get_jk(dm=dm)


@on_ranks(3)
def test_densities_may_differ_between_ranks_by_rounding_only(comm):
    mf, dm = fitted(comm), np.array(solved().make_rdm1())
    matrices = mf.get_jk(dm=dm * (1 + 4e-16 * comm.rank))
    assert np.array_equal(matrices, comm.bcast(matrices))
    with pytest.raises(vqtc.DisagreementError, match=r"rank 2: the density .* by 1\.0e-07"):
        mf.get_jk(dm=dm + 1e-7 * (comm.rank == 2))
    with pytest.raises(vqtc.DisagreementError, match=r"rank 1: .*shape \(2, 13, 13\)"):
        mf.get_jk(dm=[dm, dm] if comm.rank == 1 else dm)
    with pytest.raises(vqtc.DisagreementError, match="with j"):
        mf.get_jk(dm=dm, with_j=comm.rank != 1)
    with pytest.raises(vqtc.DisagreementError, match="omega"):
        mf.get_k(dm=dm, omega=0.3 + 0.1 * comm.rank)
    assert_same_jk(mf, solved(), dm)


@on_ranks(1, 2)
def test_bad_input_is_named(comm):
    mf = fitted(comm)
    with pytest.raises(vqtc.ArgumentError, match=r"\(\.\.\., 13, 13\)"):
        mf.get_jk(dm=np.eye(N + 1))
    with pytest.raises(vqtc.NonFiniteError):
        mf.get_jk(dm=np.full((N, N), np.nan))
    with pytest.raises(vqtc.ArgumentError, match="SCF object, not Mole"):
        density_fit(molecule(), comm)
    with pytest.raises(vqtc.ArgumentError, match="plenty"):
        fitted(comm, memory_limit="plenty" if comm.rank == 0 else None)
    with pytest.raises(vqtc.UnsupportedError, match="DF4C"):
        density_fit(scf.DHF(molecule()), comm)
    with pytest.raises(vqtc.UnsupportedError, match="newton"):
        density_fit(scf.RHF(molecule()).newton(), comm)
    mf.with_df._cderi_to_save = "unwritten.h5"
    with pytest.raises(vqtc.UnsupportedError, match="_cderi_to_save"):
        mf.with_df.build()
