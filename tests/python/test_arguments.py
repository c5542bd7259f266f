"""What the constructors accept and refuse, and what a result guarantees."""

import copy
import ctypes
import dataclasses
import gc
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import LEFT, RIGHT, Run, T, fixture_factory, fixture_identity, fixture_row, product

import vqtc
from vqtc import _abi

HEADER = Path(__file__).parents[2] / "include" / "vqtc.h"
FIXTURE = {"rows": 3, "left": 2, "right": 3, "ranks": 2}


def test_the_binding_matches_the_header():
    checks = []
    for name, struct in vars(_abi).items():
        if isinstance(struct, type) and struct in ctypes.Structure.__subclasses__():
            c_name = "vqtc" + re.sub("([A-Z])", r"_\1", name).lower()
            checks.append(f"sizeof({c_name}) == {ctypes.sizeof(struct)}")
            for field, _ in struct._fields_:
                checks.append(f"offsetof({c_name}, {field}) == {getattr(struct, field).offset}")
    checks += [
        f"VQTC_ERROR_{kind.__name__.removesuffix('Error').upper()} == {status}"
        for status, kind in vqtc.errors.BY_STATUS.items()
    ]
    source = "#include <stddef.h>\n" + "".join(f'_Static_assert({c}, "{c}");\n' for c in checks)
    command = ["cc", "-fsyntax-only", "-include", HEADER, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    declared = re.findall(r"^vqtc_status (\w+)\((.*?)\);", HEADER.read_text(), re.M | re.S)
    arity = {name: len(parameters) for name, parameters in _abi.PARAMETERS.items()}
    assert arity == {name: parameters.count(",") + 1 for name, parameters in declared}


def test_tensor_mpi_exports_the_row_api():
    for name in ("Operation", "Session", "contract", "Result", "Error", "AdmissionError"):
        assert getattr(vqtc.tensor_mpi, name) is getattr(vqtc, name)


def test_operations_take_what_users_hold():
    plain = vqtc.Operation(**FIXTURE, dtype=np.float64, owners=(2, 1), adjoint=True)
    for dtype, owners in ((float, [2, 1]), ("float64", np.array([2, 1], np.uint8))):
        held = vqtc.Operation(
            np.int64(3), np.int32(2), np.uint64(3), 2, dtype=dtype, owners=owners, adjoint=np.True_
        )
        assert (held, hash(held), repr(held)) == (plain, hash(plain), repr(plain))
    assert vqtc.Operation(**FIXTURE) == vqtc.Operation(**FIXTURE, dtype=complex, owners="cyclic")


def test_operations_can_be_copied():
    operation = vqtc.Operation(3, 2, 3, owners=[3], identity=fixture_identity())
    copies = [
        copy.deepcopy(operation),
        pickle.loads(pickle.dumps(operation)),
        dataclasses.replace(operation),
    ]
    assert copies == [operation] * 3
    del operation
    gc.collect()
    assert all(np.array_equal(Run(each, LEFT, RIGHT)(), T) for each in copies)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"rows": -1}, vqtc.ArgumentError, "rows"),
        ({"rows": 2.5}, vqtc.ArgumentError, "rows"),
        ({"rows": True}, vqtc.ArgumentError, "rows"),
        ({"rows": 2**64 + 3}, vqtc.LimitError, "rows"),
        ({"left": 2**40, "right": 2**40}, vqtc.LimitError, "limit"),
        ({"ranks": 0}, vqtc.ArgumentError, "ranks"),
        ({"active": 0}, vqtc.ArgumentError, "active"),
        ({"active": 3}, vqtc.ArgumentError, "active"),
        ({"output_owner": 2}, vqtc.ArgumentError, "output.owner"),
        ({"adjoint": "no"}, vqtc.ArgumentError, "adjoint"),
        ({"dtype": np.float32}, vqtc.UnsupportedError, "float64 or complex128"),
        ({"dtype": ">f8"}, vqtc.UnsupportedError, "float64 or complex128"),
        ({"dtype": None}, vqtc.ArgumentError, "float64 or complex128"),
        ({"owners": "blocks"}, vqtc.ArgumentError, "'cyclic' or 'block'"),
        ({"owners": [3]}, vqtc.ArgumentError, "each of 2 ranks"),
        ({"owners": [2, 2]}, vqtc.ArgumentError, "row"),
        ({"owners": [4, -1]}, vqtc.ArgumentError, "owners"),
        ({"owners": [1.5, 1.5]}, vqtc.ArgumentError, "owners"),
        ({"owners": {1: 2, 2: 1}}, vqtc.ArgumentError, "owners"),
        ({"summation": "kahan"}, vqtc.ArgumentError, "'compensated' or 'pairwise'"),
        ({"work_limit": 0}, vqtc.ArgumentError, "work_limit"),
        ({"identity": 1}, vqtc.ArgumentError, "Identity"),
        ({"executor_shift": 1}, vqtc.ArgumentError, "shift"),
        ({"executor": "owner", "summation": "pairwise"}, vqtc.UnsupportedError, "compensated"),
        ({"executor": "owner", "dtype": float}, vqtc.UnsupportedError, "complex"),
        ({"executor": "owner", "owners": "block"}, vqtc.UnsupportedError, "cyclic"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_bad_operations(change, kind, words):
    with pytest.raises(kind, match=words):
        vqtc.Session.required_bytes(vqtc.Operation(**FIXTURE | change), 0)


@pytest.mark.parametrize(
    "change",
    [{"rank": 2}, {"rank": -1}, {"rank": 2**32}, {"provider_bytes": -1}, {"registry": {}}]
    + [{"cap": cap} for cap in (-1, 0.5, 2**64 + 4096, 1e30, np.nan, np.inf, "lots", "1G\0", [1])],
    ids=str,
)
def test_bad_sessions(change):
    with pytest.raises((vqtc.ArgumentError, vqtc.LimitError)):
        vqtc.Session(vqtc.Operation(**FIXTURE), **{"rank": 0} | change)


@pytest.mark.parametrize(
    ("typed", "size"),
    [("2GiB", 2 << 30), ("2 gb", 2 * 10**9), ("4e9", 4 * 10**9), (4e9, 4 * 10**9)]
    + [(kind(1 << 20), 1 << 20) for kind in (int, np.int32, np.float32)],
)
def test_sizes(typed, size):
    with vqtc.Context(memory_limit=typed) as context:
        assert context.info().memory_limit == size
    assert np.array_equal(Run(vqtc.Operation(3, 2, 3), LEFT, RIGHT, cap=typed)(), T)


@pytest.mark.parametrize("arguments", [(0, 1), (1, 0), (1, 1, 0), (1 << 128, 1), (1, 1 << 64)])
def test_bad_tokens(arguments):
    with pytest.raises((vqtc.ArgumentError, vqtc.LimitError)):
        vqtc.Token(*arguments)


def test_a_result_is_read_only_and_never_copied():
    result = vqtc.contract(fixture_factory(), fixture_row)
    array = result.array
    assert np.shares_memory(array, result.array)
    assert array.flags.c_contiguous
    with pytest.raises(ValueError, match="read-only"):
        array[0, 0] = 0
    for view in (array, array.T, array.base):
        assert not view.flags.owndata
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.setflags(write=True)


def test_an_array_outlives_its_result_session_and_context():
    with vqtc.Context() as context, fixture_factory()() as session:
        corner = vqtc.contract(lambda: session, fixture_row, comm=context).array[1:, 1:]
    gc.collect()
    others = [product(LEFT * scale, RIGHT) for scale in range(20)]
    assert np.array_equal(corner, T[1:, 1:])
    assert all(np.array_equal(other, T * scale) for scale, other in enumerate(others))


def test_a_closed_session_is_an_error():
    session = fixture_factory()()
    session.close()
    session.close()
    with pytest.raises(vqtc.StateError):
        session.report()
