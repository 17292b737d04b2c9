"""Sees the arrays of other libraries as NumPy's, without copying: by DLPack, or by the buffer protocol."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._errors import Error

# By DLPack's numbers. The CPU can also reach the pinned memory of CUDA and ROCm, and CUDA's managed memory.
_HOST_DEVICES = (1, 3, 11, 13)
_DEVICE_NAMES = {2: "CUDA", 4: "OpenCL", 7: "Vulkan", 8: "Metal", 10: "ROCm", 14: "oneAPI", 15: "WebGPU"}
# TensorFlow aborts the process when it is asked to export one of these.
_OPAQUE_TYPES = ("string", "resource", "variant")


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__") or _buffer_of(value) is not None


def is_flat_buffer(value: object) -> bool:
    """Whether it is plain memory with one axis, such as `bytes`, an `mmap` or an `array.array`."""
    if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        return False
    buffer = _buffer_of(value)
    return buffer is not None and buffer.ndim == 1


def view_to_read(value: Any, role: str) -> NDArray[Any]:
    """What offers no view may still convert itself to an array. `role` stands for the value in errors."""
    try:
        view = _view(value, role)
        return np.asarray(value) if view is None else view
    except Error:
        # Some libraries copy from a device when asked, and know types that NumPy's DLPack does not.
        if hasattr(value, "__array__"):
            with contextlib.suppress(Exception):
                return np.asarray(value)
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{role} is not an array of numbers ({error}); pass a NumPy array") from error


def view_to_write(value: Any, role: str) -> NDArray[Any]:
    """Never a copy, in which the results would be lost."""
    view = _view(value, role)
    if view is None:
        raise Error(f"{role} cannot be written into a {type(value).__name__}; give a NumPy, DLPack or buffer object")
    if not view.flags.writeable and hasattr(value, "__array__"):
        # Older versions of DLPack and of NumPy call everything read-only.
        own = view_to_read(value.__array__(), role)
        if own.ctypes.data == view.ctypes.data:
            view = own
    if not view.flags.writeable:
        raise Error(f"{role} is read-only; give an array that can be written")
    return view


def as_stored(array: NDArray[Any]) -> NDArray[Any]:
    """Complex numbers as pairs along a last axis, and bfloat16 as its bits. It is a view."""
    if array.dtype.kind == "c":
        return array[..., np.newaxis].view(array.real.dtype)
    return array.view(np.uint16) if array.dtype.kind == "V" and array.dtype.name == "bfloat16" else array


def _buffer_of(value: Any) -> memoryview | None:
    try:
        return memoryview(value)
    except (TypeError, ValueError, BufferError):
        return None


def _view(value: Any, role: str) -> NDArray[Any] | None:
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, np.generic) or getattr(getattr(value, "dtype", None), "name", None) in _OPAQUE_TYPES:
        return None
    try:
        if not hasattr(value, "__dlpack__"):
            buffer = _buffer_of(value)
            return None if buffer is None else np.asarray(buffer)
        device, number = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (1, 0)
        if device in _HOST_DEVICES:
            return np.from_dlpack(value)
    except Exception as error:  # Each library has exceptions of its own.
        raise Error(f"{role} cannot be seen as an array ({error}); pass a NumPy array") from error
    name = _DEVICE_NAMES.get(int(device), f"type {int(device)}")
    raise Error(f"{role} is on {name} device {number}; move it to the CPU")
