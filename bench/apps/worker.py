"""One launch: `worker vqtc|pyscf|memory MOLECULE REPEATS`. Each job gives energies to check."""

import sys

import numpy as np
from pyscf import gto, scf

import vqtc.pyscf
from bench.apps.molecules import MOLECULES
from bench.harness import WORLD, best_times, record, resident_growth


def time_jobs(make_scf, basis, repeats):
    mf, energies = make_scf().set(conv_tol=1e-10), {}

    def build():
        mf.with_df.reset().build()
        return []

    def get_jk(dm):
        matrices = mf.get_jk(dm=dm)
        return lambda: [np.vdot(dm, matrix) for matrix in matrices]

    def keep(name, result):
        energies[name] = [float(value) for value in (result() if callable(result) else result)]

    seconds = best_times({"tensor": build}, min(repeats, 2), keep)
    seconds |= best_times({"SCF": lambda: [mf.kernel()]}, 1, keep)
    density = mf.make_rdm1()
    bare = np.array(density)
    own_fit = mf.MP2()
    own_fit.with_df = make_scf().with_df
    own_fit.with_df.auxbasis = f"{basis}-ri"
    jobs = {
        "J and K": lambda: get_jk(density),
        "J and K, no orbitals": lambda: get_jk(bare),
        "MP2": lambda: mf.MP2().kernel(with_t2=False)[:1],
        "MP2, own fit": lambda: own_fit.kernel(with_t2=False)[:1],
    }
    seconds |= best_times(jobs, repeats, keep)
    size = (
        f"{mf.mol.nao} functions, {mf.mol.nelec[0]} occupied, {mf.with_df.get_naoaux()} auxiliary"
    )
    record(seconds=seconds, energies=energies, size=size)


def weigh_tensor(mf):
    growth, fitting = resident_growth(mf.with_df.build)
    packed = 8 * fitting.get_naoaux() * mf.mol.nao * (mf.mol.nao + 1) // 2
    share, growth = (max(WORLD.allgather(size)) for size in (fitting.nbytes, growth))
    record(share=share, growth=growth, packed=packed)


def main(who, name, repeats):
    molecule = gto.M(**MOLECULES[name], verbose=0)

    def make_scf():
        mf = scf.RHF(molecule).density_fit()
        return mf if who == "pyscf" else vqtc.pyscf.density_fit(mf)

    if who == "memory":
        weigh_tensor(make_scf())
    else:
        time_jobs(make_scf, molecule.basis, int(repeats))


main(*sys.argv[1:])
