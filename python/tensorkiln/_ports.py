"""A model's inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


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


def numpy_dtype(name: str) -> np.dtype[Any]:
    # NumPy has no bfloat16, so such values travel as their bits.
    return np.dtype("uint16" if name == "bfloat16" else name)
