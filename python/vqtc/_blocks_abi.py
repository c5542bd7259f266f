"""The structs and functions for tensors of blocks, as ctypes sees them."""

from __future__ import annotations

from ctypes import POINTER, Structure, c_char_p, c_int64, c_void_p

from . import _abi

TILED, SELECTED, DEPENDENT = range(3)
ANY_DTYPE = -1


class Axis(Structure):
    _fields_ = _abi._fields(
        (c_int64, "kind count"), (c_void_p, "sizes coordinates"), (c_int64, "parent extent")
    )


class BlockList(Structure):
    _fields_ = _abi._fields(
        _abi._SIZE,
        (c_int64, "dtype axes"),
        (POINTER(Axis), "axis"),
        (c_int64, "count"),
        (c_void_p, "keys data strides shapes"),
    )


class Operand(Structure):
    _fields_ = _abi._fields(
        (c_void_p, "blocks"), (c_char_p, "local"), (POINTER(_abi.Layout), "layout")
    )


class Output(Structure):
    _fields_ = _abi._fields(
        _abi._SIZE,
        (c_void_p, "blocks"),
        (c_int64, "masked"),
        (POINTER(_abi.Placement), "placement"),
        (c_char_p, "local"),
        (c_int64, "make_complex"),
    )


_handle, _new_handle = c_void_p, POINTER(c_void_p)
_tensors = (POINTER(Operand), c_int64, POINTER(Output))
_options, _run, _report = (
    POINTER(_abi.EinsumOptions),
    POINTER(_abi.RunOptions),
    POINTER(_abi.Report),
)

_abi.PARAMETERS.update(
    vqtc_blocks_create=(_handle, POINTER(BlockList), _new_handle),
    vqtc_blocks_describe=(_handle, POINTER(BlockList)),
    vqtc_blocks_destroy=(_handle,),
    vqtc_blocks_einsum=(_handle, c_char_p, *_tensors, _options, _run, _report, _new_handle),
    vqtc_blocks_plan_create=(_handle, c_char_p, *_tensors, _options, _run, _new_handle),
    vqtc_blocks_plan_destroy=(_handle,),
    vqtc_blocks_plan_output=(_handle, POINTER(_abi.Layout)),
    vqtc_blocks_plan_path=(_handle, c_char_p),
    vqtc_blocks_plan_census=(_handle, POINTER(_abi.Census)),
    vqtc_blocks_plan_run=(_handle, _handle, *_tensors, _run, _report, _new_handle),
)
