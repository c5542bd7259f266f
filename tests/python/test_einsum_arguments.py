"""vqtc.einsum on the awkward and the wrong arguments that users pass."""

import ctypes
import mmap
import platform
import string
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from einsum_cases import filled, small_integers, wide_floats
from numpy.testing import assert_array_equal
from support import SUMMATIONS, assert_same_bits

import vqtc
from vqtc import _blueprint

A, B = filled(small_integers, (4, 5), seed=1), filled(small_integers, (5, 3), seed=2)
Z = filled(small_integers, (5, 3), np.complex128, seed=3)
PRODUCT = "ik,kj->ij"


def required(subscripts, *operands, **options):
    with vqtc.Context() as context:
        return context.plan(subscripts, *operands, **options).required_bytes


def test_a_result_is_an_ordinary_aligned_array():
    results = [vqtc.einsum("ik,kj->ji", A, right) for right in (B, Z, np.tile(B, 200)) * 10]
    for result in results:
        assert type(result) is np.ndarray
        assert result.flags.c_contiguous
        assert result.flags.writeable
        assert result.ctypes.data % 64 == 0 or result.nbytes < 16384
    assert_array_equal(results[0], (A @ B).T, strict=True)
    assert_array_equal(results[1], (A @ Z).T, strict=True)


def test_a_large_result_lies_on_whole_huge_pages():
    result = vqtc.einsum("i,j->ij", np.arange(2051.0), np.ones(2051))
    assert result.ctypes.data % (2 << 20) == 0
    assert_array_equal(result[:, -1], np.arange(2051.0))


def test_a_permutation_is_a_copy_of_the_bits():
    array = np.array([[-0.0, np.inf], [5e-324, np.nan]])
    result = vqtc.einsum("ij->ji", array)
    assert_same_bits(result, array.T)
    assert not np.shares_memory(result, array)


def test_results_with_no_axes():
    for vector in (A[0], Z[:, 0]):
        found, expected = vqtc.einsum("i,i->", vector, vector), np.einsum("i,i->", vector, vector)
        assert (type(found), found) == (type(expected), expected)
    out = np.array(5.0)
    assert vqtc.einsum("i,i->", A[0], A[1], out=out, beta=2) is out
    assert out == A[0] @ A[1] + 10
    assert vqtc.einsum(",", 3, np.float32(0.5)) == 1.5


@pytest.mark.parametrize("summation", SUMMATIONS)
def test_a_sum_of_nothing(summation):
    operands = (PRODUCT, A[:, :0], B[:0])
    out = vqtc.einsum(*operands, out=np.full((4, 3), np.nan), summation=summation)
    assert_same_bits(out, np.zeros((4, 3)))
    out = vqtc.einsum(*operands, out=np.ones((4, 3)), beta=10, summation=summation)
    assert_same_bits(out, np.full((4, 3), 10.0))


@pytest.mark.parametrize("summation", SUMMATIONS)
def test_values_that_are_not_finite_propagate(summation):
    left = np.array([[1, np.inf], [np.nan, 1], [1e308, 1e308], [np.inf, -np.inf]])
    found = vqtc.einsum("ik,k", left, [1, 1], summation=summation)
    assert_array_equal(found, [np.inf, np.nan, np.inf, np.nan])


def test_strides_do_not_change_the_bits():
    left, right = filled(wide_floats, (30, 600)), filled(wide_floats, (600, 20), np.complex128)
    for x, y in [
        (left[::-1, ::-1], right[:, ::-2]),
        (np.asfortranarray(left), np.asfortranarray(right)),
        (np.broadcast_to(left[0], left.shape), np.broadcast_to(right[0], right.shape)),
        (np.lib.stride_tricks.sliding_window_view(left.ravel()[:629], 600), right.imag),
    ]:
        assert_same_bits(vqtc.einsum(PRODUCT, x, y), vqtc.einsum(PRODUCT, x.copy(), y.copy()))


def test_out_may_be_a_strided_view():
    room = np.full((9, 10), -1.0)
    expected = room.copy()
    expected[7:0:-2, 1::3] = A @ B
    vqtc.einsum(PRODUCT, A, B, out=room[7:0:-2, 1::3])
    assert_array_equal(room, expected)


@pytest.mark.parametrize("beta", [0, 2])
def test_out_may_overlap_an_operand(beta):
    square = filled(small_integers, (300, 300))
    expected = square.T @ square + beta * square
    assert_array_equal(vqtc.einsum("ki,kj->ij", square, square, out=square, beta=beta), expected)
    vqtc.einsum("ij->ji", square, out=square)
    assert_array_equal(square, expected.T)
    line = np.arange(10.0)
    vqtc.einsum("i->i", line[:8], out=line[1:9], beta=beta)
    assert_array_equal(line, [0, *(np.arange(8) + beta * np.arange(1, 9)), 9])


def test_real_times_complex_makes_no_complex_copy():
    real, other = (
        filled(small_integers, (2000, 1000)),
        filled(small_integers, (1000, 2), np.complex128),
    )
    limit = real.nbytes // 8
    found = vqtc.einsum(PRODUCT, real, vqtc.conj(other), alpha=2 - 1j, memory_limit=limit)
    assert_array_equal(found, (2 - 1j) * (real @ other.conj()), strict=True)


def test_complex_scalars_and_a_complex_out_make_a_real_product_complex():
    for alpha in (1j, 2 + 0j, np.complex64(2), np.array(3j)):
        assert_array_equal(vqtc.einsum(PRODUCT, A, B, alpha=alpha), alpha * (A @ B), strict=True)
    out = np.full((4, 3), 1j)
    assert_array_equal(vqtc.einsum(PRODUCT, A, B, out=out, beta=1), A @ B + 1j)


def test_conj_copies_nothing_and_undoes_itself():
    assert vqtc.conj(Z).operand is Z
    assert vqtc.conj(vqtc.conj(Z)) is Z
    assert_array_equal(vqtc.einsum("ij->ji", vqtc.conj(Z.tolist())), Z.conj().T)
    with pytest.raises(TypeError, match=r"np\.conj"):
        np.asarray(vqtc.conj(Z))


def misaligned(array):
    copy = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    copy[...] = array
    return copy


def field_of_a_record(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("other", np.float64)])
    records["value"] = array
    return records["value"]


CONVERTED = {
    "list of integers": A.astype(int).tolist(),
    "list of floats": A.tolist(),
    "bool": A > 0,
    "int8": A.astype(np.int8),
    "uint64": abs(A).astype(np.uint64),
    "float32": (A / 3).astype(np.float32),
    "complex64": (A * 1j / 3).astype(np.complex64),
    "swapped": A.astype(">f8"),
    "swapped complex": (A * 1j).astype(">c16"),
    "misaligned": misaligned(A),
    "strided by one and a half elements": field_of_a_record(A * 1j),
}


@pytest.mark.parametrize("kind", CONVERTED)
def test_other_inputs_are_converted_and_the_copies_counted(kind):
    value = CONVERTED[kind]
    copy = np.array(value, complex if np.iscomplexobj(value) else float)
    for subscripts, others in ((PRODUCT, (B, B)), ("ik,jk->ij", (value, copy))):
        least = required(subscripts, value, others[0])
        assert least == required(subscripts, copy, others[1]) + copy.nbytes
        found = vqtc.einsum(subscripts, value, others[0], memory_limit=least)
        assert_same_bits(found, vqtc.einsum(subscripts, copy, others[1]))
        np.testing.assert_allclose(found, np.einsum(subscripts, copy, others[1]), atol=1e-13)
        with pytest.raises(vqtc.AdmissionError) as refusal:
            vqtc.einsum(subscripts, value, others[0], memory_limit=least - 1)
        assert (refusal.value.required_bytes, refusal.value.cap) == (least, least - 1)


def test_buffers_and_subclasses_are_not_copied():
    for value in (memoryview(A), A.view(np.recarray)):
        assert required(PRODUCT, value, B) == required(PRODUCT, A, B)
        assert_array_equal(vqtc.einsum(PRODUCT, value, B), A @ B)


def test_a_refusal_comes_before_any_copy_or_result():
    integers = np.ones((2000, 2000), np.int8)
    tracemalloc.start()
    try:
        with pytest.raises(vqtc.AdmissionError):
            vqtc.einsum(PRODUCT, integers, integers, memory_limit="48MiB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20


def test_a_result_that_no_machine_holds_is_a_memory_refusal():
    line = np.broadcast_to(1.0, 1 << 24)
    with pytest.raises(vqtc.AdmissionError) as refusal:
        vqtc.einsum("i,j->ij", line, line)
    assert refusal.value.required_bytes >= 8 << 48


@pytest.mark.parametrize(
    "subscripts",
    [
        "ik,kj",
        " i k , k j -> j i ",
        "bA,Aa",
        "Ba,aA",
        "...k,kj",
        "i...,...j->...ij",
        "ik,kj->",
        "ab,cd",
    ],
)
def test_subscripts_are_read_as_numpy_does(subscripts):
    assert_array_equal(vqtc.einsum(subscripts, A, B), np.einsum(subscripts, A, B), strict=True)


@pytest.mark.parametrize("limit", ["2GiB", "2 gb", "512M", "4e9", 4e9, np.int64(1 << 30)])
def test_memory_limits_as_people_type_them(limit):
    assert_array_equal(vqtc.einsum(PRODUCT, A, B, memory_limit=limit), A @ B)


def test_many_axes():
    labels = string.ascii_letters[:32]
    shape = [2, 1] * 14 + [3, 1, 2, 1]
    array = filled(small_integers, shape)
    assert_array_equal(vqtc.einsum(f"{labels}->{labels[::-1]}", array), array.T)
    left, right = filled(small_integers, [2] * 16), filled(small_integers, [2] * 16, seed=1)
    subscripts = "abcdefghijklmnop,pAnBlCjDhEfFdGbH->HaGcFeEgDiCkBmAo"
    assert_array_equal(vqtc.einsum(subscripts, left, right), np.einsum(subscripts, left, right))


def test_limits_are_named_and_are_not_memory_refusals():
    wide, huge = np.ones([1] * 20), np.broadcast_to(1.0, (1 << 20, 1 << 20))
    with pytest.raises(vqtc.LimitError, match="32"):
        vqtc.einsum(f"{string.ascii_letters[:20]},{string.ascii_letters[20:40]}", wide, wide)
    with pytest.raises(vqtc.LimitError, match="32"):
        vqtc.einsum("...", np.ones([1] * 33))
    with pytest.raises(vqtc.LimitError, match=r"2\^48"):
        vqtc.einsum("ab,cd->abcd", huge, huge)


def test_offsets_above_two_to_the_31():
    step, no_reserve = (1 << 31) + 8, 0x4000
    room = mmap.mmap(-1, 8 * (step + 8), mmap.MAP_PRIVATE | no_reserve)
    far, out = (np.ndarray((2, 2), float, room, start, (8 * step, 8)) for start in (0, 32))
    far[...] = square = A[:2, :2]
    vqtc.einsum(PRODUCT, far, far[::-1].T, out=out)
    assert_array_equal(out, square @ square[::-1].T)


def test_the_hosts_rounding_mode_changes_nothing_and_is_kept():
    libm, upward = ctypes.CDLL("libm.so.6"), {"x86_64": 0x800, "aarch64": 0x400000}
    mode = upward[platform.machine()]
    left, right = filled(wide_floats, (200, 700)), filled(wide_floats, (700, 200))
    expected = vqtc.einsum(PRODUCT, left, right, alpha=0.1)
    assert libm.fesetround(mode) == 0
    try:
        found, kept = vqtc.einsum(PRODUCT, left, right, alpha=0.1, threads=2), libm.fegetround()
        converted, still = vqtc.einsum("i->i", np.array([2**53 + 1])), libm.fegetround()
    finally:
        libm.fesetround(0)
    assert kept == still == mode
    assert converted[0] == 2.0**53
    assert_same_bits(found, expected)


def read_only(array):
    array.flags.writeable = False
    return array


WRONG = [
    (("ik,kj->ij", A, A), {}, "extent 5 .* 4"),
    (("ik,kj->ix", A, B), {}, "'x'"),
    (("ik,kj->ii", A, B), {}, "once"),
    (("ikl,kj->ij", A, B), {}, "2 axes"),
    (("ii", A), {}, "diagonal"),
    (("i1,1j", A, B), {}, "'1'"),
    (("ik,kj-ij", A, B), {}, "stray"),
    (("ik,ké", A, B), {}, "stray"),
    (("ik,kj\0", A, B), {}, "subscripts"),
    (("ik", A, B), {}, "operands"),
    ((A, [0, 1], B, [1, 2]), {}, "subscripts must be text"),
    ((PRODUCT, A, None), {}, "operand 1 .* None"),
    ((PRODUCT, "text", B), {}, "operand 0 .* numbers"),
    ((PRODUCT, [[1, 2], [3]], B), {}, "operand 0"),
    ((PRODUCT, np.ma.masked_less(A, 0), B), {}, "masked"),
    ((PRODUCT, A, B), {"out": np.zeros((3, 4))}, "out must have the shape"),
    ((PRODUCT, A, B), {"out": np.zeros((4, 3), np.float32)}, "out .* float32"),
    ((PRODUCT, A, B), {"out": np.zeros((4, 3), ">f8")}, "byte order"),
    ((PRODUCT, A, Z), {"out": np.zeros((4, 3))}, "out must be complex128"),
    ((PRODUCT, A, B), {"out": np.zeros((4, 3)), "alpha": 1j}, "out must be complex128"),
    ((PRODUCT, A, B), {"out": read_only(np.zeros((4, 3)))}, "read-only"),
    ((PRODUCT, A, B), {"out": misaligned(np.zeros((4, 3)))}, "aligned"),
    ((PRODUCT, A, B), {"out": np.ndarray((4, 3), float, np.zeros(3), 0, (0, 8))}, "overlap"),
    ((PRODUCT, A, B), {"out": [[0.0] * 3] * 4}, "NumPy array"),
    ((PRODUCT, A, B), {"beta": 1}, "needs out="),
    ((PRODUCT, A, B), {"alpha": "2"}, "alpha"),
    ((PRODUCT, A, B), {"alpha": np.ones(3)}, "alpha"),
    ((PRODUCT, A, B), {"alpha": 10**400}, "alpha"),
    ((PRODUCT, A, B), {"summation": "kahan"}, "'pairwise' or 'compensated'"),
    ((PRODUCT, A, B), {"order": "C"}, "order"),
    ((PRODUCT, A, B), {"order": ["k"]}, "order"),
    ((PRODUCT, A, B), {"threads": 0}, "threads"),
    ((PRODUCT, A, B), {"memory_limit": "lots"}, "GiB"),
    ((PRODUCT, A, B), {"memory_limit": 0}, "memory_limit"),
]


@pytest.mark.parametrize(("arguments", "keywords", "text"), WRONG, ids=[w[2] for w in WRONG])
def test_wrong_arguments_say_what_is_wrong_and_leave_out_alone(arguments, keywords, text):
    with pytest.raises(vqtc.ArgumentError, match=text):
        vqtc.einsum(*arguments, **keywords)
    assert not np.any(keywords.get("out"))


def test_what_is_not_supported():
    for dtype in (np.longdouble, object, "datetime64[s]"):
        with pytest.raises(vqtc.UnsupportedError, match="astype"):
            vqtc.einsum("i", np.zeros(3, dtype))


def test_plans_are_reused_from_a_bounded_cache():
    vqtc.einsum(PRODUCT, A, B)
    before = _blueprint._cached.cache_info()
    vqtc.einsum(PRODUCT, np.asfortranarray(A + 1), B, alpha=2)
    assert _blueprint._cached.cache_info().misses == before.misses
    for n in range(3 * _blueprint.CACHED_PLANS):
        assert vqtc.einsum("i->", np.ones(n)) == n
    assert _blueprint._cached.cache_info().currsize == _blueprint.CACHED_PLANS


def test_calls_from_several_threads():
    def work(seed):
        left = filled(small_integers, (40, 300 + seed % 100), seed=seed)
        return np.array_equal(vqtc.einsum("ik,jk", left, left), np.einsum("ik,jk", left, left))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [seed // 4 for seed in range(600)]))
