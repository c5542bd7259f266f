"""vqtc.pyscf against PySCF's own density fitting, on the same two cores."""
