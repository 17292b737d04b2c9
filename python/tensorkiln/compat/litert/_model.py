"""What a `.tflite` file states, in LiteRT's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._compile import Source, describe
from tensorkiln._errors import Error

Shape = tuple[int, ...]
Details = dict[str, Any]

# Those that NumPy does not have under the format's name.
_TYPES = {"string": "S", "int4": "int8", "int2": "int8", "uint4": "uint8", "bfloat16": "uint16"}


class StoredTensor:
    def __init__(self, index: int, facts: dict[str, Any]) -> None:
        self._facts = facts
        self.index = index
        self.name: str = facts["name"]
        self.type: str = facts["type"]
        self.shape: Shape = tuple(facts["shape"])
        self.shape_signature: Shape = tuple(facts["shape_signature"])
        self.is_variable: bool = facts["is_variable"]

    @property
    def dtype(self) -> np.dtype[Any]:
        name = _TYPES.get(self.type, self.type)
        return np.dtype(name if name == "S" or name in np.sctypeDict else object)

    def details(self, shape: Shape) -> Details:
        scales = np.array(self._facts["scales"], np.float32)
        zero_points = np.array(self._facts["zero_points"] if scales.size else [], np.int64).astype(np.int32)
        return {
            "name": self.name,
            "index": self.index,
            "shape": _int32(shape),
            "shape_signature": _int32(self.shape_signature or shape),
            "dtype": self.dtype.type,
            "quantization": (scales.item(), zero_points.item()) if scales.size == zero_points.size == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points,
                "quantized_dimension": self._facts["quantized_axis"] if scales.size else 0,
                "block_size": 0,
            },
            "sparsity_parameters": _sparsity_details(self._facts["sparsity"]) if "sparsity" in self._facts else {},
        }

    def constant_in(self, file: bytes) -> NDArray[Any] | None:
        """A view of the elements of a constant, unless they are sparse, packed or strings."""
        place = self._facts.get("content")
        if place is None or "sparsity" in self._facts or self.dtype.kind in "OS":
            return None
        content = np.frombuffer(file, np.uint8, place["size"], place["offset"])
        try:
            return content.view(self.dtype).reshape(self.shape)
        except ValueError:
            return None


@dataclass(frozen=True, eq=False)
class StoredSubgraph:
    key: str | None
    """That of its first signature."""
    tensors: list[StoredTensor]
    inputs: list[int]
    outputs: list[int]
    operators: list[dict[str, Any]]

    def input_names(self) -> list[str]:
        """As the compiler knows them, even where the file's are empty or alike."""
        names: list[str] = []
        for index in self.inputs:
            name = stem = self.tensors[index].name or f"tensor_{index}"
            copies = 1
            while name in names:
                copies += 1
                name = f"{stem}_{copies}"
            names.append(name)
        return names


class StoredModel:
    def __init__(self, source: Source) -> None:
        facts = describe(source)
        if facts["format"] != "tflite":
            raise Error(f"{source.name}: this is an ONNX model; use tensorkiln.compat.onnxruntime")
        self.source = source
        self.signatures: dict[str, dict[str, Any]] = {
            signature["key"]: signature for signature in sorted(facts["signatures"], key=lambda item: item["key"])
        }
        keys = {signature["subgraph"]: signature["key"] for signature in reversed(facts["signatures"])}
        self.subgraphs = [
            StoredSubgraph(
                keys.get(number),
                [StoredTensor(index, tensor) for index, tensor in enumerate(graph["tensors"])],
                graph["inputs"],
                graph["outputs"],
                graph["operators"],
            )
            for number, graph in enumerate(facts["subgraphs"])
        ]
        self.has_resources = any(tensor.type == "resource" for graph in self.subgraphs for tensor in graph.tensors)


def _int32(numbers: Any) -> NDArray[np.int32]:
    return np.array(numbers, np.int32)


def _sparsity_details(sparsity: dict[str, Any]) -> Details:
    details: Details = {"traversal_order": _int32(sparsity["traversal"])}
    if sparsity["blocked_axes"]:
        details["block_map"] = _int32(sparsity["blocked_axes"])
    details["dim_metadata"] = [
        {"format": 0, "dense_size": level["extent"]}
        if "extent" in level
        else {"format": 1, "array_segments": _int32(level["segments"]), "array_indices": _int32(level["indices"])}
        for level in sparsity["levels"]
    ]
    return details
