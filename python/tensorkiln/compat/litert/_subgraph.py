"""The tensors of one subgraph, which stay in place from run to run as LiteRT's do."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._arrays import as_stored, view_to_read
from tensorkiln._errors import Error
from tensorkiln.compat.litert._errors import InterpreterRuntimeError, InterpreterValueError
from tensorkiln.compat.litert._model import Details, Shape, StoredSubgraph, StoredTensor
from tensorkiln.compat.litert._sessions import Compiler, Entry, Sessions, Shapes


class Subgraph:
    def __init__(self, stored: StoredSubgraph, compiler: Compiler, sessions: Sessions) -> None:
        self.stored = stored
        self.sessions = sessions
        self._compiler = compiler
        self._shapes: dict[int, Shape] = {}
        """Those that are no longer as stored."""
        self._entry: Entry | None = None
        """None until it is allocated."""
        self._arrays: dict[int, NDArray[Any]] = {}
        self._feeds: list[NDArray[Any]] = []
        self._out: list[NDArray[Any] | None] = []
        self._open_outputs: dict[int, str] = {}
        """The names of those that get a new array from each run."""
        self._bound_run: Callable[[], None] | None = None
        """From the first run on, if there are none."""

    def details(self, index: int) -> Details:
        tensor = self._tensor(index)
        self._foresee(tensor.index)
        return tensor.details(self._shape_of(tensor.index))

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        try:
            tensor = self._tensor(index)
        except Error as error:
            raise InterpreterRuntimeError(str(error)) from None
        present = self._shape_of(tensor.index)
        if shape == present and not strict:
            return
        if min(shape, default=0) < 0:
            raise InterpreterRuntimeError(f"{_role(tensor)} cannot have the shape {list(shape)}; give every extent")
        allowed = tensor.shape_signature or present
        if strict and (
            len(allowed) != len(shape) or any(a not in (-1, b) for a, b in zip(allowed, shape, strict=True))
        ):
            raise InterpreterRuntimeError(
                f"{_role(tensor)} is {list(allowed)}, so a strict resize cannot make it {list(shape)}; "
                "change only the axes that are -1, or pass strict=False"
            )
        if shape != present:
            self._shapes[tensor.index] = shape
            self._entry = None
            self._arrays.pop(tensor.index, None)

    def allocate(self) -> None:
        if self._entry is not None:
            return
        try:
            entry = self.sessions.entry_for(self.stored, self._input_shapes())
        except Error as error:
            raise InterpreterRuntimeError(str(error)) from None
        self._arrays = {index: self._arrays[index] for index in self.stored.inputs if index in self._arrays}
        for index in self.stored.inputs:
            if index not in self._arrays:
                self._make(index, self._shape_of(index))
        self._feeds = [as_stored(self._arrays[index]) for index in self.stored.inputs]
        self._out, self._open_outputs, self._bound_run = [], {}, None
        for index, port in zip(entry.results, entry.ports.outputs, strict=True):
            shape = _fixed(port.shape, self.stored.tensors[index])
            # An output may be an input too, or be listed twice.
            is_new = index not in self._arrays
            self._out.append(as_stored(self._make(index, shape)) if is_new and shape is not None else None)
            if is_new and shape is None:
                self._open_outputs[index] = port.name
        self._entry = entry

    def invoke(self) -> None:
        if self._entry is None:
            raise InterpreterRuntimeError("the model is not ready; call allocate_tensors() first, and after a resize")
        try:
            if self._bound_run is not None:
                self._bound_run()
            else:
                self._run_in(self.sessions.start_run(self.stored, self._entry))
        except Error as error:
            raise InterpreterRuntimeError(str(error)) from None

    def _run_in(self, entry: Entry) -> None:
        if not self._open_outputs:
            self._bound_run = entry.session._bind_in_place(self._feeds, self._out, entry.signature)
            self._bound_run()
            return
        results = entry.session.run(self._feeds, entry.signature, self._out)
        for index, name in self._open_outputs.items():
            array = results[name]
            if self.stored.tensors[index].type == "complex64":
                array = array.view(np.complex64)[..., 0]
            self._arrays[index], self._shapes[index] = array, array.shape

    def reset_variable_tensors(self) -> None:
        if self._entry is None or not any(tensor.is_variable for tensor in self.stored.tensors):
            return
        if self._compiler.model.has_resources:
            raise InterpreterRuntimeError(
                "the state of recurrent layers cannot be reset apart from resource variables; use a new Interpreter"
            )
        self._entry.session.reset()

    def array(self, index: int) -> NDArray[Any]:
        """The tensor's own memory."""
        if self._entry is not None and type(index) is int and index in self._arrays:
            return self._arrays[index]
        tensor = self._tensor(index)
        self._foresee(tensor.index)
        if self._entry is not None and tensor.index in self._arrays:
            return self._arrays[tensor.index]
        constant = tensor.constant_in(self._compiler.model.source.content)
        if constant is not None:
            return constant
        if self._entry is None:
            raise InterpreterValueError(f"{_role(tensor)} has no memory yet; call allocate_tensors() first")
        is_result = any(tensor.index in op["outputs"] for op in self.stored.operators)
        if is_result and not self._compiler.keeps_intermediates:
            raise InterpreterValueError(
                f"{_role(tensor)} is an intermediate result, which compiled code does not keep; "
                "pass experimental_preserve_all_tensors=True"
            )
        raise InterpreterValueError(f"{_role(tensor)} is private to the compiled code; use the model's outputs")

    def set(self, index: int, value: Any) -> None:
        target = self.array(index)
        if type(value) is not np.ndarray or value.dtype != target.dtype or value.shape != target.shape:
            value = self._fit(self._tensor(index), value, target)
        try:
            target[...] = value
        except ValueError:  # Constants are read-only.
            role = _role(self._tensor(index))
            raise InterpreterValueError(f"{role} is compiled in; change it in the model's file") from None

    def _fit(self, tensor: StoredTensor, value: Any, target: NDArray[Any]) -> NDArray[Any]:
        try:
            array = view_to_read(value, _role(tensor))
        except Error as error:
            raise InterpreterValueError(str(error)) from None
        if tensor.type == "bfloat16":
            array = as_stored(array)
        if array.dtype.newbyteorder("=") != target.dtype:
            raise InterpreterValueError(
                f"{_role(tensor)} must be {target.dtype}, not {array.dtype}; convert the value with astype"
            )
        if array.shape != target.shape:
            raise InterpreterValueError(
                f"{_role(tensor)} must have the shape {list(target.shape)}, not {list(array.shape)}; "
                "reshape the value, or call resize_tensor_input"
            )
        return array

    def _tensor(self, index: int) -> StoredTensor:
        count = len(self.stored.tensors)
        if not 0 <= operator.index(index) < count:
            raise InterpreterValueError(f"there is no tensor {index} among {count}; take the 'index' of its details")
        return self.stored.tensors[index]

    def _shape_of(self, index: int) -> Shape:
        return self._shapes.get(index, self.stored.tensors[index].shape)

    def _input_shapes(self) -> Shapes:
        return tuple(map(self._shape_of, self.stored.inputs))

    def _make(self, index: int, shape: Shape) -> NDArray[Any]:
        try:
            self._arrays[index] = np.zeros(shape, self.stored.tensors[index].dtype)
        except (MemoryError, ValueError) as error:
            raise InterpreterRuntimeError(f"{_role(self.stored.tensors[index])}: {error}; check its shape") from None
        self._shapes[index] = shape
        return self._arrays[index]

    def _foresee(self, index: int) -> None:
        """Gives open outputs their arrays before the first run, at the shapes that the inputs imply."""
        if self._entry is None or index not in self._open_outputs or index in self._arrays:
            return
        implied: dict[int, Shape | None] = {}
        if any(not isinstance(extent, int) for port in self._entry.ports.inputs for extent in port.shape):
            try:
                ports = self._compiler.check(self.stored, self._input_shapes())["outputs"]
            except Error as error:
                raise InterpreterRuntimeError(str(error)) from None
            outputs = zip(self.stored.outputs, ports, strict=True)
            implied = {output: _fixed(port["shape"], self.stored.tensors[output]) for output, port in outputs}
        for output in self._open_outputs:
            shape = implied.get(output)
            self._make(output, self._shape_of(output) if shape is None else shape)


def _role(tensor: StoredTensor) -> str:
    return f"tensor {tensor.index} ({tensor.name!r})"


def _fixed(shape: Any, tensor: StoredTensor) -> Shape | None:
    """A port's shape as the tensor's, or None if it is open."""
    if not all(isinstance(extent, int) for extent in shape):
        return None
    return tuple(shape[:-1] if tensor.type == "complex64" else shape)
