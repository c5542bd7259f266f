"""Runs the C host of tensors of blocks on real ranks."""


def test_blocks_from_c(mpiexec, program):
    assert "all ok" in mpiexec(3, program("tests/cpp/blocks")).stdout
