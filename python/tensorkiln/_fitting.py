"""Fits the caller's values to a model's inputs and outputs, or says why they do not fit."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._arrays import as_stored, is_array, is_flat_buffer, view_to_read, view_to_write
from tensorkiln._errors import Error
from tensorkiln._ports import Signature, TensorInfo, has_shape


def fit_feeds(feeds: object, ports: Sequence[TensorInfo]) -> list[NDArray[Any]]:
    """One dense array of the right type and shape for each port, in order."""
    return [fit_input(value, port) for value, port in zip(list_feeds(feeds, ports), ports, strict=True)]


def list_feeds(feeds: object, ports: Sequence[TensorInfo]) -> list[Any]:
    """The caller's value for each port, in order."""
    if not isinstance(feeds, Mapping):
        return _as_list(feeds, ports, "input", "run")
    values = _by_name(feeds, ports, "input")
    if missing := [port for port in ports if port.name not in values]:
        raise Error(f"the inputs {_names(missing)} are missing; give an array for each")
    return [values[port.name] for port in ports]


def fit_input(value: Any, port: TensorInfo) -> NDArray[Any]:
    """The value's own memory if it is dense, aligned and in the machine's byte order; or else a copy."""
    role = f"input {port.name!r}"
    array = view_to_read(value, role)
    if is_flat_buffer(value):
        array = _with_layout_of(port, array)
    elif isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
        array = _from_python_numbers(array, port)
    array = as_stored(array)
    if array.dtype.newbyteorder("=") != port.dtype:
        raise Error(f"{role} must be {port.dtype}, not {array.dtype}; convert it with astype")
    _check_shape(array, port, role, "reshape it, or compile for its shape with shapes=")
    return np.require(array, port.dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def fit_out(out: object, signature: Signature, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any] | None]:
    """For each output, an array over the memory that the caller lends for it, if any."""
    ports = signature.outputs
    if isinstance(out, Mapping):
        named = _by_name(out, ports, "output")
        values = [named.get(port.name) for port in ports]
    else:
        values = _as_list(out, ports, "output", "out")
    arrays = [None if value is None else _fit_output(value, port) for value, port in zip(values, ports, strict=True)]
    taken = {f"input {port.name!r}": array for port, array in zip(signature.inputs, inputs, strict=True)}
    for port, array in zip(ports, arrays, strict=True):
        if array is None:
            continue
        for role, other in taken.items():
            if np.may_share_memory(array, other):
                raise Error(f"output {port.name!r} overlaps {role}; give it memory of its own")
        taken[f"output {port.name!r}"] = array
    return arrays


def _fit_output(value: Any, port: TensorInfo) -> NDArray[Any]:
    role = f"output {port.name!r}"
    array = view_to_write(value, role)
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise Error(f"{role} must be contiguous in row-major order, and aligned; make it with numpy.empty")
    if is_flat_buffer(value):
        array = _with_layout_of(port, array)
    array = as_stored(array)
    if array.dtype != port.dtype:
        raise Error(f"{role} must be {port.dtype}, not {array.dtype}; give an array of that type")
    _check_shape(array, port, role, "give an array of that shape")
    if not array.flags.aligned:
        raise Error(f"{role} must start at a multiple of {array.itemsize} bytes; make it with numpy.empty")
    return array


def _check_shape(array: NDArray[Any], port: TensorInfo, role: str, remedy: str) -> None:
    if not has_shape(array.shape, port):
        wanted = ", ".join(map(str, port.shape))
        raise Error(f"{role} must have the shape [{wanted}], not {list(array.shape)}; {remedy}")


def _names(ports: Sequence[TensorInfo]) -> str:
    return "[" + ", ".join(repr(port.name) for port in ports) + "]"


def _as_list(given: object, ports: Sequence[TensorInfo], kind: str, taker: str) -> list[Any]:
    if isinstance(given, list | tuple):
        values = list(given)
    elif is_array(given):
        values = [given]
    else:
        raise Error(f"{taker} takes a dict from names to arrays, or a list of arrays, not {type(given).__name__}")
    if len(values) != len(ports):
        raise Error(f"{len(values)} arrays were given for the {kind}s {_names(ports)}; give one for each")
    return values


def _by_name(given: Mapping[Any, Any], ports: Sequence[TensorInfo], kind: str) -> dict[str, Any]:
    known = {port.alias: port for port in ports if port.alias} | {port.name: port for port in ports}
    values: dict[str, Any] = {}
    for key, value in given.items():
        if key not in known:
            raise Error(f"there is no {kind} {key!r}; the {kind}s are {_names(ports)}")
        if known[key].name in values:
            raise Error(f"{kind} {known[key].name!r} is given under both of its names; leave one out")
        values[known[key].name] = value
    return values


def _with_layout_of(port: TensorInfo, flat: NDArray[Any]) -> NDArray[Any]:
    """A flat buffer has no shape of its own, and one of bytes no type. If its size is wrong, it stays flat."""
    with contextlib.suppress(ValueError):
        if flat.dtype == np.uint8:
            flat = flat.view(port.dtype)
        return flat.reshape([extent if isinstance(extent, int) else -1 for extent in port.shape])
    return flat


def _from_python_numbers(array: NDArray[Any], port: TensorInfo) -> NDArray[Any]:
    """Python's numbers have no width, so they take the port's type if it can hold them."""
    if array.size == 0 or (array.dtype.kind in "iuf" and port.dtype.kind == "f"):
        return array.astype(port.dtype)
    if array.dtype.kind in "iu" and port.dtype.kind in "iu" and np.array_equal(array.astype(port.dtype), array):
        return array.astype(port.dtype)
    return array
