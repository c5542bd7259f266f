"""Runs the Fortran host and the Fortran example, which check themselves against matmul."""


def test_bindings(mpiexec, program):
    assert mpiexec(3, program("tests/fortran/bindings")).stdout.count("all ok") == 3


def test_example_has_the_same_bits_on_any_number_of_ranks(mpiexec, program):
    one, three = (mpiexec(ranks, program("examples/exchange")).stdout for ranks in (1, 3))
    assert one.startswith("sum of K:")
    assert one == three
