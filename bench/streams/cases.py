"""The cases. Each is split along the first label of its first operand."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """`arrays` has a letter for each operand: one that repeats is one array, and a capital complex.

    A stream or sink case provides the first array from memory, under a cap of a tenth of it.
    """

    kind: str
    name: str
    subscripts: str
    sizes: str
    arrays: str

    @property
    def extents(self):
        groups = (group.split("=") for group in self.sizes.split())
        return {label: int(extent) for labels, extent in groups for label in labels}

    @property
    def terms(self):
        return self.subscripts.partition("->")[0].split(",")

    @property
    def output(self):
        return self.subscripts.partition("->")[2]

    @property
    def dtype(self):
        return np.float64 if self.arrays.islower() else np.complex128


CASES = [
    Case("stream", "ri-j-fit", "Pmn,mn->P", "P=1100 mn=200", "ab"),
    Case("stream", "ri-j-build", "Pmn,P->mn", "P=1100 mn=200", "ab"),
    Case("stream", "ri-k-build", "Pmi,Pni->mn", "P=1500 m=300 n=300 i=60", "aa"),
    Case("stream", "plane-wave-overlap", "gi,gj->ij", "g=120000 ij=96", "AA"),
    Case("stream", "tall-product", "ki,kj->ij", "k=100003 i=310 j=47", "ab"),
    Case("stream", "thin-result", "ik,kj->ij", "i=15000 k=2000 j=40", "ab"),
    Case("stream", "ccsd-ladder", "abef,efij->abij", "abef=78 ij=8", "ab"),
    Case("stream", "complex-odd", "Pia,Pja->ij", "P=4001 i=61 j=23 a=67", "AB"),
    Case("stream", "ovov", "pqrs,pi,qa,rj,sb->iajb", "pqrs=80 ij=5 ab=75", "abcbc"),
    Case("stream", "grid-potential", "gi,g,gj->ij", "g=200000 ij=150", "aba"),
    Case("sink", "half-transform", "Pmn,ni->Pmi", "P=900 mn=200 i=50", "ab"),
    Case("chain", "weighted", "ki,k,kj,k->ij", "k=10000 ij=100", "abcd"),
    Case("chain", "grid-potential", "gi,g,gj->ij", "g=200000 ij=150", "aba"),
    Case("chain", "grid-density", "gi,ij,gj->g", "g=200000 ij=150", "aba"),
    Case("chain", "ccsd-quadratic", "efmn,efij,abmn->abij", "abef=90 ijmn=18", "abb"),
    Case("chain", "four-index", "pqrs,pi,qj,rk,sl->ijkl", "pqrsijkl=56", "abbbb"),
    Case("chain", "ri-exchange", "Pmk,kl,Pnl->mn", "P=400 mnkl=160", "aba"),
    Case("chain", "dmrg-matvec", "xay,ysz,astb,wbz->xtw", "xyzw=300 ab=6 st=4", "abcd"),
    Case("chain", "small", "ij,jk,kl->il", "ijkl=64", "abc"),
]
