"""A model's inputs and outputs, and fitting the caller's arrays to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._errors import Error


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A quantised one stands for `scale * (stored - zero_point)`; otherwise both are 0."""

    name: str
    shape: tuple[int | str | None, ...]
    """A run-time extent is the name of an input's dimension, or None if it is computed."""
    dtype: np.dtype[Any]
    scale: float
    zero_point: int
    alias: str = ""
    """A second name that `Session.run` accepts, such as the key in the model's signature."""


@dataclass(frozen=True)
class Signature:
    """One way into a library."""

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


def read_signatures(summary: dict[str, Any]) -> dict[str, Signature]:
    # Libraries of earlier versions describe only their first entry.
    entries = summary.get("entries", [summary | {"name": "main"}])
    return {entry["name"]: read_signature(entry) for entry in entries}


def read_signature(entry: dict[str, Any]) -> Signature:
    names = {extent for port in entry["inputs"] for extent in port["shape"]}

    def read(port: dict[str, Any]) -> TensorInfo:
        shape = tuple(extent if isinstance(extent, int) or extent in names else None for extent in port["shape"])
        return TensorInfo(
            port["name"], shape, numpy_dtype(port["dtype"]), port["scale"], port["zero_point"], port["alias"]
        )

    return Signature([read(port) for port in entry["inputs"]], [read(port) for port in entry["outputs"]])


def has_shape(shape: Sequence[int], port: TensorInfo) -> bool:
    """Whether the rank and the fixed extents agree."""
    pairs = zip(shape, port.shape, strict=False)
    return len(shape) == len(port.shape) and all(a == b or not isinstance(b, int) for a, b in pairs)


def fit_feeds(feeds: object, ports: Sequence[TensorInfo]) -> list[NDArray[Any]]:
    """One dense array of the right type and shape for each port, in order."""
    return [_fit(value, port) for value, port in zip(list_feeds(feeds, ports), ports, strict=True)]


def list_feeds(feeds: object, ports: Sequence[TensorInfo]) -> list[Any]:
    """The caller's value for each port, in order."""
    if isinstance(feeds, Mapping):
        values = _in_port_order(feeds, ports)
    elif isinstance(feeds, list | tuple):
        values = list(feeds)
    elif hasattr(feeds, "__array__"):
        values = [feeds]
    else:
        raise Error(f"run takes a dict from names to arrays, or a list of arrays, not {type(feeds).__name__}")
    if len(values) != len(ports):
        raise Error(f"{len(values)} arrays were given for the inputs {_names(ports)}; give one for each")
    return values


def as_stored(array: NDArray[Any]) -> NDArray[Any]:
    """Complex numbers as pairs along a last axis, and bfloat16 as its bits."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


def numpy_dtype(name: str) -> np.dtype[Any]:
    # NumPy has no bfloat16, so such values travel as their bits.
    return np.dtype("uint16" if name == "bfloat16" else name)


def _names(ports: Sequence[TensorInfo]) -> str:
    return "[" + ", ".join(repr(port.name) for port in ports) + "]"


def _in_port_order(feeds: Mapping[Any, Any], ports: Sequence[TensorInfo]) -> list[Any]:
    known = {port.alias: port for port in ports if port.alias} | {port.name: port for port in ports}
    values: dict[str, Any] = {}
    for key, value in feeds.items():
        if key not in known:
            raise Error(f"there is no input {key!r}; the inputs are {_names(ports)}")
        if known[key].name in values:
            raise Error(f"input {known[key].name!r} is given under both of its names; leave one out")
        values[known[key].name] = value
    if missing := [port for port in ports if port.name not in values]:
        raise Error(f"the inputs {_names(missing)} are missing; give an array for each")
    return [values[port.name] for port in ports]


def _fit(value: Any, port: TensorInfo) -> NDArray[Any]:
    try:
        array = as_stored(np.asarray(value))
        if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            array = _from_python_numbers(array, port)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"input {port.name!r} is not an array of numbers ({error}); pass a NumPy array") from error
    if array.dtype.newbyteorder("=") != port.dtype:
        raise Error(f"input {port.name!r} must be {port.dtype}, not {array.dtype}; convert it with astype")
    if not has_shape(array.shape, port):
        raise Error(
            f"input {port.name!r} must have the shape [{', '.join(map(str, port.shape))}], not {list(array.shape)}; "
            "reshape it, or compile for its shape with shapes="
        )
    return np.require(array, port.dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _from_python_numbers(array: NDArray[Any], port: TensorInfo) -> NDArray[Any]:
    """Python's numbers have no width, so they take the port's type if it can hold them."""
    if array.size == 0 or (array.dtype.kind in "iuf" and port.dtype.kind == "f"):
        return array.astype(port.dtype)
    if array.dtype.kind in "iu" and port.dtype.kind in "iu" and np.array_equal(array.astype(port.dtype), array):
        return array.astype(port.dtype)
    return array
