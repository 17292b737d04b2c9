"""ONNX Runtime's tensors and bindings, over NumPy's arrays."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tensorkiln.compat.onnxruntime._errors import BadStateError
from tensorkiln.compat.onnxruntime._model import type_name


class OrtValue:
    """A tensor on the CPU, which shares the memory of a NumPy array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """Wraps an array without copying it."""
        _require_cpu(device_type)
        return cls(np.asarray(array))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Makes a tensor of zeros."""
        _require_cpu(device_type)
        return cls(np.zeros(shape, element_type))

    def numpy(self) -> NDArray[Any]:
        """The array itself."""
        return self._array

    def shape(self) -> list[int]:
        """Its extents."""
        return list(self._array.shape)

    def data_type(self) -> str:
        """Such as `tensor(float)`."""
        return type_name(self._array.dtype.name)

    def data_ptr(self) -> int:
        """The address of its first element."""
        return self._array.ctypes.data

    def device_name(self) -> str:
        """Always `cpu`."""
        return "cpu"

    def is_tensor(self) -> bool:
        """Always true: there are no sequences or maps."""
        return True

    def update_inplace(self, array: NDArray[Any]) -> None:
        """Copies an array of the same type and shape into it."""
        if (array.dtype, array.shape) != (self._array.dtype, self._array.shape):
            raise BadStateError(f"the array must be {self._array.dtype} with the shape {self.shape()}; convert it")
        self._array[...] = array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`, which reads and writes them in place."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, NDArray[Any] | None] = {}
        self._results: list[NDArray[Any]] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Feeds an array."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feeds a tensor."""
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Feeds the memory at an address, which must last as long as it is bound."""
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has an output written into a tensor."""
        self._outputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in a new array, or else in the memory at an address."""
        _require_cpu(device_type)
        self._outputs[name] = None if buffer_ptr is None else _array_at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return [OrtValue(array) for array in self._results]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Copies of `get_outputs`."""
        return [array.copy() for array in self._results]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """Does nothing, since there is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """Does nothing, since there is no device to wait for."""


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise BadStateError(f"there is no device {device_type!r}; use 'cpu'")


def _array_at(address: int, element_type: DTypeLike | None, shape: Sequence[int] | None) -> NDArray[Any]:
    if not address or shape is None or element_type is None or isinstance(element_type, int):
        raise BadStateError("memory is bound by its address, its shape and a type of NumPy; give all three")
    dtype = np.dtype(element_type)
    memory = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
