"""Runs an ONNX model in ONNX Runtime, and fetches any of its tensors."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._compile import Source
from tensorkiln._errors import Error
from tensorkiln._frameworks import Arrays, Feeds
from tensorkiln._ports import TensorInfo


class OnnxRuntime:
    """With its optimisations off, so that each operator is computed as it stands."""

    name = "ONNX Runtime"

    def __init__(self, source: Source, feeds: Feeds) -> None:
        import onnx

        self._model = (
            onnx.load(os.fsdecode(source.content), "protobuf")
            if source.is_path
            else onnx.load_from_string(source.content)
        )
        self._feeds = {port.name: array for port, array in feeds}
        inputs = [info.name for info in self._model.graph.input]
        if not self._feeds.keys() <= set(inputs):
            raise Error(f"{source.name}: {self.name} can start only from {inputs}; give expected=")
        # The compiler was given the arrays' shapes, whatever the model declares.
        for info in self._model.graph.input:
            if info.name in self._feeds:
                shape = self._feeds[info.name].shape
                info.type.CopyFrom(onnx.helper.make_tensor_type_proto(info.type.tensor_type.elem_type, shape))
        del self._model.graph.value_info[:]

    def outputs(self, ports: Sequence[TensorInfo], chosen: bool) -> list[NDArray[Any]]:
        return self._run([port.name for port in ports])

    def tensors(self, names: Sequence[str]) -> Arrays:
        results = {name for node in self._model.graph.node for name in node.output}
        known = [name for name in dict.fromkeys(names) if name in results]
        return dict(zip(known, self._run(known), strict=True)) if known else {}

    def _run(self, names: list[str]) -> list[NDArray[Any]]:
        import onnxruntime

        del self._model.graph.output[:]
        for name in names:
            self._model.graph.output.add(name=name)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(self._model.SerializeToString(), options, ["CPUExecutionProvider"])
        return [np.asarray(value) for value in session.run(names, self._feeds)]
