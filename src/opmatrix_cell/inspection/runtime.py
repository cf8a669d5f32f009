"""Makes the stub libraries act as one device with memory. Its kernels do nothing."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_int32, c_uint64, c_void_p
from typing import Any

_NO_DEVICE_YET = 107002
_SOC = ctypes.create_string_buffer(b"Ascend910B1")
_libc = ctypes.CDLL(None)
_libc.calloc.argtypes, _libc.calloc.restype = (c_uint64, c_uint64), c_void_p
_libc.free.argtypes = (c_void_p,)
# A callback lives only as long as its Python object.
_callbacks: list[Any] = []


def _put(address: int, value: int, kind: Any = c_int32) -> int:
    kind.from_address(address).value = value
    return 0


def _copy(address: int, source: int | bytes, size: int) -> int:
    ctypes.memmove(address, source, size)
    return 0


def _text(address: int, text: str) -> int:
    return _copy(address, text.encode() + b"\0", len(text.encode()) + 1)


def _functions(cann: str) -> dict[str, Callable[..., int]]:
    """Each takes the first four arguments of the C function, as integers."""
    current: list[int] = []

    def set_device(*_: int) -> int:
        current.append(0)
        return 0

    def allocate(pointer: int, size: int, *_: int) -> int:
        # Zeroed, so that what a kernel should have written reads the same in every release.
        return _put(pointer, _libc.calloc(size or 1, 1) or 0, c_uint64)

    def free(memory: int, *_: int) -> int:
        _libc.free(memory)
        return 0

    def copy(to: int, _: int, source: int, size: int) -> int:
        return _copy(to, source, size)

    def version(_: int, to: int, *__: int) -> int:
        return _text(to, cann)

    def handle(pointer: int, *_: int) -> int:
        return allocate(pointer, 1)

    def view_shape(_: int, sizes: int, rank: int, __: int) -> int:
        # Of a result whose size depends on the data. It is empty.
        return allocate(sizes, 8) or _put(rank, 1, c_uint64)

    return {
        "aclCreateTensor": lambda *_: 1,
        "aclGetViewShape": view_shape,
        "aclrtGetDeviceCount": lambda count, *_: _put(count, 1),
        "aclrtSetDevice": set_device,
        "aclrtGetDevice": lambda device, *_: _put(device, 0) if current else _NO_DEVICE_YET,
        "aclrtGetCurrentContext": lambda context, *_: _put(context, 1, c_uint64),
        "aclrtGetSocName": lambda *_: ctypes.addressof(_SOC),
        "aclrtQueryEventStatus": lambda _, status, *__: _put(status, 1),
        "aclrtGetSysParamOpt": lambda _, value, *__: _put(value, 0, c_uint64),
        "aclrtGetResInCurrentThread": lambda _, value, *__: _put(value, 1),
        **dict.fromkeys(("aclrtMalloc", "aclrtMallocAlign32", "aclrtMallocHost"), allocate),
        **dict.fromkeys(("aclrtFree", "aclrtFreeHost"), free),
        **dict.fromkeys(("aclrtMemcpy", "aclrtMemcpyAsync"), copy),
        **dict.fromkeys(("aclrtCreateStream", "aclrtCreateStreamWithConfig"), handle),
        **dict.fromkeys(("aclrtCreateEventWithFlag", "aclrtCreateEventExWithFlag"), handle),
        # The option is jit_compile.
        "aclGetCompileoptSize": lambda *_: len("disable") + 1,
        "aclGetCompileopt": lambda _, value, *__: _text(value, "disable"),
        **dict.fromkeys(("aclsysGetCANNVersion", "aclsysGetVersionStr"), version),
    }


def serve(cann: str) -> None:
    libraries = [ctypes.CDLL(name) for name in ("libascendcl.so", "libacl_op_compiler.so", "libopapi.so")]
    prototype = ctypes.CFUNCTYPE(c_uint64, *[c_uint64] * 4)
    for name, function in _functions(cann).items():
        _callbacks.append(prototype(function))
        for library in (library for library in libraries if hasattr(library, name)):
            c_void_p.in_dll(library, f"{name}.hook").value = ctypes.cast(_callbacks[-1], c_void_p).value
