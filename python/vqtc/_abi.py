"""The structs and functions of include/vqtc.h, as ctypes sees them."""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

TEXT_BYTES = 1024
MAX_AXES = 8
MAX_ARRAY_AXES = 32
NO_CAP = -1


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


_SIZE = (c_uint64, "struct_size")
_Text = c_char * TEXT_BYTES


class Error(Structure):
    _fields_ = _fields(
        (c_int32, "status rank"), (c_int64, "row required_bytes cap"), (_Text, "message")
    )


class ContextOptions(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64, "memory_limit"),
        (c_double, "timeout"),
        (c_int64, "threads"),
        (c_char_p, "kernel"),
        (POINTER(Error), "refusal"),
        (c_char_p, "device"),
        (c_int64, "device_memory_limit"),
    )


class ContextInfo(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64, "rank ranks threads memory_limit held_bytes"),
        (c_char * 16, "kernel"),
        (c_char * 256, "affinity mpi device"),
        (c_int64, "device_memory_limit"),
    )


class Shutdown(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64, "clean abort_code stops_sent acknowledged pending"),
        (c_int64, "malformed_acks stale_acks misdirected_acks unsolicited_acks"),
        (c_double, "elapsed"),
        (_Text, "pending_ranks transport_error"),
    )


class Token(Structure):
    _fields_ = _fields((c_uint64, "namespace_high namespace_low serial revision"))


class Domain(Structure):
    _fields_ = _fields(
        (Token, "token parent"),
        (c_uint64, "parent_coordinate extent begin step"),
        (POINTER(c_uint64), "selected"),
    )


class Descriptor(Structure):
    _fields_ = _fields(
        (Token, "tensor source metric frame"), (c_int64, "dtype axes"), (POINTER(Domain), "domains")
    )


class Identity(Structure):
    _fields_ = _fields(
        (Token, "operation"),
        (c_uint64, "value_epoch placement_epoch"),
        (Descriptor, "left right output"),
    )


class ValueRef(Structure):
    _fields_ = _fields(
        (Token, "tensor"),
        (c_uint64, "value_epoch source_revision"),
        (c_int64, "axes"),
        (c_uint64 * MAX_AXES, "parent_coordinates begin end"),
    )


class Operation(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64, "rows left right ranks adjoint dtype summation owners active"),
        (POINTER(c_int64), "row_counts"),
        (c_int64, "output_owner executor executor_shift"),
        (c_uint64, "work_limit"),
        (POINTER(Identity), "identity"),
    )


class Rows(Structure):
    _fields_ = _fields(
        (c_int64, "first count step"),
        (c_void_p, "left right"),
        (c_int64, "left_row_stride left_stride right_row_stride right_stride provided"),
        (c_void_p, "message"),
    )


# Both take (user, address). The user pointer is a Python object that the caller keeps alive.
Callback = CFUNCTYPE(None, py_object, c_void_p)


class Provider(Structure):
    _fields_ = _fields(
        _SIZE, (Callback, "provide"), (py_object, "user"), (c_int64, "max_rows"), (Callback, "poll")
    )


class Report(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64, "census_bytes peak_bytes sent_bytes received_bytes threads"),
        (c_char * 256, "route"),
        (_Text, "census"),
        (c_int64, "device_bytes"),
    )


class Matrix(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "rows columns dtype"))


class Packet(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "size receiver"))


class Contribution(Structure):
    _fields_ = _fields(
        (c_int64, "row input_owner executor output_owner"), (ValueRef, "left right output")
    )


_int64s = POINTER(c_int64)
Shape = c_int64 * MAX_ARRAY_AXES


class Array(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "dtype axes"), (_int64s, "shape strides"))


class Split(Structure):
    _fields_ = _fields((c_int64, "axis label parts block source"), (_int64s, "sizes"))


class Placement(Structure):
    _fields_ = _fields((c_int64, "kind root"), (Split * 2, "split"))


class Layout(Structure):
    _fields_ = _fields((c_int64, "dtype axes"), (Shape, "shape"), (Placement, "placement"))


class OperandOptions(Structure):
    _fields_ = _fields((c_int64, "conjugate stream single_pass max_slab"))


class EinsumOptions(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64 * 2, "conjugate"),
        (c_int64, "compensated"),
        (c_char_p, "order path"),
        (POINTER(OperandOptions), "operands"),
        (c_int64, "streamed_output max_slab copied_slabs"),
    )


class Slab(Structure):
    _fields_ = _fields(
        (c_int64, "stream first count dtype axes"),
        (_int64s, "shape"),
        (c_void_p, "data"),
        (Shape, "strides"),
        (c_int64, "done"),
        (c_void_p, "message"),
    )


class RunOptions(Structure):
    _fields_ = _fields(
        _SIZE,
        (POINTER(c_double), "alpha beta"),
        (c_int64, "memory_limit threads held_bytes new_output"),
        (Callback, "poll"),
        (py_object, "user"),
        (Callback, "provide consume"),
        (c_int64, "device_held_bytes"),
    )


class Census(Structure):
    _fields_ = _fields(
        _SIZE,
        (c_int64, "rank memory_limit threads held_bytes new_output same_array"),
        (c_int64, "required_bytes preferred_bytes fits"),
        (c_int64, "census_bytes sent_bytes received_bytes operand_bytes"),
        (c_double, "flops"),
        (_Text, "route census"),
    )


_handle = c_void_p
_new_handle = POINTER(c_void_p)
_uint64s = POINTER(c_uint64)
_arrays = c_char_p  # Array structs, as bytes

# The parameters of each function that returns a status.
PARAMETERS: dict[str, tuple[Any, ...]] = {
    "vqtc_parse_bytes": (c_char_p, _int64s),
    "vqtc_context_create": (c_int32, POINTER(ContextOptions), _new_handle),
    "vqtc_context_cached": (c_int32, _new_handle),
    "vqtc_context_create_serial": (POINTER(ContextOptions), _new_handle),
    "vqtc_context_describe": (_handle, POINTER(ContextInfo)),
    "vqtc_context_follow": (_handle, c_void_p),
    "vqtc_context_close": (_handle, POINTER(Shutdown)),
    "vqtc_context_abandon": (_handle, c_char_p, POINTER(Shutdown)),
    "vqtc_descriptor_block": (POINTER(Descriptor), _uint64s, _uint64s, c_uint64, POINTER(ValueRef)),
    "vqtc_registry_create": (_new_handle,),
    "vqtc_registry_destroy": (_handle,),
    "vqtc_registry_add": (_handle, POINTER(Descriptor), c_uint64, c_uint64),
    "vqtc_registry_epochs": (_handle, POINTER(Token), _uint64s, _uint64s),
    "vqtc_registry_begin_write": (_handle, POINTER(Token)),
    "vqtc_registry_end_write": (_handle, POINTER(Token), c_uint64, c_uint64),
    "vqtc_session_required_bytes": (POINTER(Operation), c_int64, c_int64, _int64s),
    "vqtc_session_preferred_bytes": (POINTER(Operation), c_int64, c_int64, c_int64, _int64s),
    "vqtc_session_create": (POINTER(Operation), c_int64, c_int64, c_int64, _handle, _new_handle),
    "vqtc_session_destroy": (_handle,),
    "vqtc_contract": (_handle, _handle, POINTER(Provider), _new_handle),
    "vqtc_contract_decline": (_handle, POINTER(Error)),
    "vqtc_session_report": (_handle, POINTER(Report)),
    "vqtc_result_matrix": (_handle, POINTER(Matrix)),
    "vqtc_result_value": (_handle, POINTER(ValueRef)),
    "vqtc_result_destroy": (_handle,),
    "vqtc_session_contribution": (_handle, c_int64, POINTER(Contribution)),
    "vqtc_session_manifest": (_handle, POINTER(Packet)),
    "vqtc_session_check_manifest": (_handle, c_char_p, c_int64),
    "vqtc_session_produce": (_handle, c_int64, c_void_p, c_void_p, POINTER(Packet)),
    "vqtc_session_consume": (_handle, c_char_p, c_int64, POINTER(Packet)),
    "vqtc_session_retire": (_handle, c_int64),
    "vqtc_session_publish": (_handle, _new_handle),
    "vqtc_tensor_create": (_handle, _arrays, POINTER(Placement), _new_handle),
    "vqtc_tensor_create_polled": (
        _handle,
        _arrays,
        POINTER(Placement),
        POINTER(RunOptions),
        _new_handle,
    ),
    "vqtc_tensor_describe": (_handle, POINTER(Layout), POINTER(Array)),
    "vqtc_tensor_destroy": (_handle,),
    "vqtc_einsum": (
        _handle,
        c_char_p,
        _handle,
        _handle,
        _handle,
        POINTER(EinsumOptions),
        POINTER(RunOptions),
    ),
    "vqtc_plan_create": (
        c_char_p,
        POINTER(Layout),
        c_int64,
        POINTER(Placement),
        c_int64,
        POINTER(EinsumOptions),
        _new_handle,
    ),
    "vqtc_plan_destroy": (_handle,),
    "vqtc_plan_output": (_handle, POINTER(Layout)),
    "vqtc_plan_path": (_handle, c_char_p),
    "vqtc_plan_required_bytes": (_handle, c_int64, _arrays, _arrays, POINTER(RunOptions), _int64s),
    "vqtc_layout_local": (POINTER(Layout), c_int64, c_int64, _int64s, _int64s),
    "vqtc_plan_census": (_handle, POINTER(Census)),
    "vqtc_plan_fewest_ranks": (_handle, POINTER(Census), _int64s),
    "vqtc_plan_run": (_handle, _handle, _arrays, _arrays, POINTER(RunOptions), POINTER(Report)),
}
