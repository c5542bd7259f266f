"""What providers may return, and what is refused."""

import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    DTYPES,
    SUMMATIONS,
    T,
    assert_same_bits,
    fixture_factory,
    fixture_row,
    operation_on,
    product,
    wide_range,
)

import vqtc

# Short and long rows are copied in different ways; 700 rows take several stagings.
SHAPES = [(700, 25, 14), (40, 1100, 4)]


def contract(left, right, summation="pairwise", **provider):
    operation = operation_on(left, right, summation=summation)
    return vqtc.contract(lambda: vqtc.Session(operation, 0), **provider).array


def misaligned(values):
    copy = np.ndarray(values.shape, values.dtype, bytearray(values.nbytes + 1), offset=1)
    copy[...] = values
    return copy


def in_records(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("padding", "f8")])
    records["value"] = values
    return records["value"]


class Tagged(np.ndarray):
    pass


GOOD_ROWS = {
    "copy": np.copy,
    "subclass": lambda row: row.view(Tagged),
    "unpickled": lambda row: pickle.loads(pickle.dumps(row)),
    "misaligned": misaligned,
}
BATCH_LAYOUTS = GOOD_ROWS | {
    "fortran": np.asfortranarray,
    "reversed": lambda batch: batch[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": lambda batch: batch.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "records": in_records,
}
BAD_VALUES = {
    "complex64": (lambda x: x.astype(np.complex64), "dtype complex64"),
    "real": (lambda x: x.view(np.float64), "dtype float64"),
    "byte-swapped": (lambda x: x.astype(">c16"), "dtype >c16"),
    "short": (lambda x: x[..., :-1], "shape"),
    "broadcastable": (lambda x: x[..., :1], "shape"),
    "long": (lambda x: np.concatenate([x, x], -1), "shape"),
    "extra axis": (lambda x: x[None], "shape"),
    "column": (lambda x: x[..., None], "shape"),
    "scalar": (lambda x: x.flat[0], "NumPy array"),
    "list": (lambda x: x.tolist(), "NumPy array"),
    "none": (lambda x: None, "NumPy array"),
    "masked": (lambda x: np.ma.masked_array(x, mask=True), "masked"),
}
BAD_ROWS = BAD_VALUES | {
    "strided": (lambda x: x.repeat(2)[::2], "not contiguous"),
    "reversed": (lambda x: x[::-1], "not contiguous"),
    "zero stride": (lambda x: np.broadcast_to(x[0], x.shape), "not contiguous"),
}


@pytest.mark.parametrize("shape", [*SHAPES, (9, 1, 1100), (9, 0, 1100), (9, 1, 0)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", GOOD_ROWS)
def test_rows_of_any_origin(shape, dtype, kind):
    left, right = wide_range(*shape, dtype)

    def provide(p):
        change = GOOD_ROWS[kind] if p % 3 else np.asarray
        return [change(left[p]), change(right[p])]

    found = contract(left, right, provide_row=provide)
    assert_same_bits(found, product(left, right, summation="pairwise"))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("summation", SUMMATIONS)
def test_providers_may_reuse_their_buffers(shape, summation):
    left, right = wide_range(*shape, np.complex128)
    lefts, rights = np.empty_like(left[:7]), np.empty_like(right[:7])

    def provide_rows(rows):
        lefts[...] = rights[...] = np.nan
        lefts[: len(rows)], rights[: len(rows)] = left[rows], right[rows]
        return lefts[: len(rows)], rights[: len(rows)]

    def provide_row(p):
        return tuple(batch[0] for batch in provide_rows(range(p, p + 1)))

    expected = product(left, right, summation=summation)
    assert_same_bits(contract(left, right, summation, provide_row=provide_row), expected)
    found = contract(left, right, summation, provide_rows=provide_rows, max_rows=7)
    assert_same_bits(found, expected)


@pytest.mark.parametrize("summation", SUMMATIONS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", BATCH_LAYOUTS)
def test_batches_of_any_strides(layout, dtype, summation):
    left, right = wide_range(600, 13, 26, dtype)
    expected = product(left, right, summation=summation)
    change = BATCH_LAYOUTS[layout]
    for provide in (
        lambda rows: (change(left[rows]), right[rows]),
        lambda rows: (left[rows], change(right[rows])),
    ):
        assert_same_bits(contract(left, right, summation, provide_rows=provide), expected)


@pytest.mark.parametrize("summation", SUMMATIONS)
def test_batches_with_zero_strides(summation):
    left, right = wide_range(600, 13, 26, np.complex128)
    left, right = np.broadcast_to(left[:1], left.shape), np.broadcast_to(right[:, :1], right.shape)
    expected = product(left.copy(), right.copy(), summation=summation)
    assert_same_bits(product(left, right, summation=summation), expected)


def test_one_batch_is_alive_at_a_time():
    left, right = wide_range(600, 13, 26, np.float64)
    lent = []

    def provide(rows):
        assert all(batch() is None for batch in lent)
        batches = left[rows], right[rows]
        lent.extend(map(weakref.ref, batches))
        return batches

    contract(left, right, provide_rows=provide, max_rows=100)
    assert len(lent) >= 12
    assert all(batch() is None for batch in lent)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("kind", BAD_ROWS)
def test_a_bad_row_is_named(kind, side, shape):
    left, right = wide_range(*shape, np.complex128)
    spoil, words = BAD_ROWS[kind]
    bad = len(left) - 3

    def provide(p):
        pair = [left[p], right[p]]
        pair[side] = spoil(pair[side]) if p == bad else pair[side]
        return pair

    with pytest.raises(
        vqtc.ProviderError, match=f"{['left', 'right'][side]} row.*{words}"
    ) as error:
        contract(left, right, provide_row=provide)
    assert (error.value.rank, error.value.row) == (0, bad)


@pytest.mark.parametrize("kind", [*BAD_VALUES, "too few rows"])
def test_a_bad_batch_is_named(kind):
    left, right = wide_range(700, 5, 4, np.complex128)
    spoil, words = BAD_VALUES.get(kind, (lambda x: x[1:], "shape"))
    requests = []

    def provide(rows):
        requests.append(rows)
        return left[rows], spoil(right[rows]) if 500 in rows else right[rows]

    with pytest.raises(vqtc.ProviderError, match=f"right batch.*{words}") as error:
        contract(left, right, provide_rows=provide, max_rows=100)
    assert 500 in requests[-1]
    assert error.value.row == requests[-1][0]


@pytest.mark.parametrize("returned", [None, (), (1, 2, 3)], ids=str)
def test_a_provider_must_return_a_pair(returned):
    for provider in ("provide_row", "provide_rows"):
        with pytest.raises(vqtc.ProviderError, match="unpack"):
            vqtc.contract(fixture_factory(), **{provider: lambda _: returned})


def test_any_exception_text_fits_the_message():
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    for exception in (ValueError("é\0\udc80" + "語" * 2000), Unprintable(), StopIteration()):

        def fail(*_, exception=exception):
            raise exception

        for arguments in ((fixture_factory(), fail), (fail, fixture_row)):
            with pytest.raises(vqtc.ProviderError, match=type(exception).__name__) as error:
                vqtc.contract(*arguments)
            assert error.value.__cause__ is exception


def test_a_provider_may_contract():
    def provide(p):
        assert np.array_equal(vqtc.contract(fixture_factory(), fixture_row).array, T)
        return fixture_row(p)

    assert np.array_equal(vqtc.contract(fixture_factory(), provide).array, T)


def test_a_provider_cannot_pull_its_own_call_apart():
    session = fixture_factory()()
    with vqtc.Context() as context:

        def provide(p):
            with pytest.raises(vqtc.StateError):
                context.close()
            with pytest.raises(vqtc.StateError):
                session.close()
            with pytest.raises(vqtc.StateError):
                vqtc.contract(fixture_factory(), fixture_row, comm=context)
            return fixture_row(p)

        assert np.array_equal(vqtc.contract(lambda: session, provide, comm=context).array, T)


def test_serial_calls_run_side_by_side_on_threads():
    together = threading.Barrier(3, timeout=30)

    def work(scale):
        def provide(p):
            together.wait()
            left, right = fixture_row(p)
            return left * scale, right

        return vqtc.contract(fixture_factory(), provide).array

    with ThreadPoolExecutor(3) as pool:
        for scale, found in enumerate(pool.map(work, range(3))):
            assert np.array_equal(found, T * scale)
