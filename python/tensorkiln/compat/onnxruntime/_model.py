"""What an `.onnx` file states, in ONNX Runtime's terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorkiln._compile import Source, describe
from tensorkiln._errors import Error
from tensorkiln._ports import TensorInfo, numpy_dtype

Extent = int | str | None

_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """An input or output. In its `shape`, an open axis is its name, or None if it has none."""

    name: str
    type: str
    """Such as `tensor(float)`."""
    shape: list[Extent]


@dataclass(frozen=True)
class ModelMetadata:
    """The texts in the model's file."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def type_name(dtype: str) -> str:
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    return f"tensor({name})"


@dataclass(frozen=True)
class Declaration:
    name: str
    type: str
    """As NumPy names it, or `undefined`."""
    shape: list[Extent] | None

    def as_node_arg(self) -> NodeArg:
        return NodeArg(self.name, type_name(self.type), list(self.shape or []))

    def as_port(self, rank: int) -> TensorInfo:
        """`rank` stands in for one that is not stated."""
        shape = (None,) * rank if self.shape is None else tuple(self.shape)
        return TensorInfo(self.name, shape, numpy_dtype(self.type), 0.0, 0)


class StoredModel:
    def __init__(self, source: Source, dims: Mapping[str, int]) -> None:
        """`dims` overrides the extents of named axes."""
        facts = describe(source)
        if facts["format"] != "onnx":
            raise Error(f"{source.name}: this is a TFLite model; use tensorkiln.compat.litert")

        def read(value: dict[str, Any]) -> Declaration:
            shape = None if value["shape"] is None else [dims.get(extent, extent) for extent in value["shape"]]
            return Declaration(value["name"], value["type"], shape)

        self.source = source
        initialized = set(facts["initializers"])
        self.inputs = {value["name"]: read(value) for value in facts["inputs"] if value["name"] not in initialized}
        # Until version 4, the format listed every initialiser as an input, so that meant nothing.
        listed = [value for value in facts["inputs"] if value["name"] in initialized and facts["ir_version"] >= 4]
        self.overridable = {value["name"]: read(value) for value in listed}
        self.outputs = [read(value) for value in facts["outputs"]]
        names = {extent for value in facts["inputs"] if value["name"] in self.inputs for extent in value["shape"] or ()}
        self.dims = {name: extent for name, extent in dims.items() if name in names}
        metadata = facts["metadata"]
        if metadata["version"] is None:
            metadata["version"] = _NO_VERSION
        self.metadata = ModelMetadata(custom_metadata_map=metadata.pop("properties"), **metadata)
