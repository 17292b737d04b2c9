"""ONNX's standard backend interface, which its test runner and other tools drive. It needs the `onnx` package.

>>> from tensorkiln import onnx_backend
>>> outputs = onnx_backend.prepare(onnx.load("model.onnx")).run([image])

A model is compiled when it first runs, for the shapes that it is fed, and again when they change. Inputs that must be
known at compile time, such as axes, are bound as `constants=` binds them. A sequence is a list of arrays, and an
absent optional is None.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TypeProto, ValueInfoProto, helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tensorkiln._compile import check, read_source
from tensorkiln._errors import Error
from tensorkiln._session import Session
from tensorkiln._specialization import KEPT_LIBRARIES, Arrays, Specialization, wants_constant, wants_shape

__all__ = [
    "PreparedModel",
    "TensorkilnBackend",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_OWN = "tensorkiln/"


class _Program:
    """A session for inputs of certain shapes, of which some must also have certain values."""

    def __init__(self, model: ModelProto, feeds: Arrays, options: Mapping[str, Any]) -> None:
        # Feeding an initialiser overrides it.
        overridden = [tensor.name for tensor in model.graph.initializer if tensor.name in feeds]
        specialization = Specialization(read_source(model), feeds, overridden, options)
        self.suits = specialization.suits
        self._session = Session(specialization.library)
        self._output_types = {port["name"]: port["dtype"] for port in specialization.library.summary["outputs"]}

    def run(self, feeds: Arrays) -> Arrays:
        results = self._session.run({port.name: feeds[port.name] for port in self._session.inputs})
        bfloat16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
        return {name: a.view(bfloat16) if self._output_types[name] == "bfloat16" else a for name, a in results.items()}


class _Edges:
    """The nodes that stand between a graph's sequences and optionals and the tensors of a library, for one run."""

    def __init__(self) -> None:
        self.inputs: list[ValueInfoProto] = []
        self.feeds: Arrays = {}
        self.nodes: list[NodeProto] = []

    def feed(self, name: str, kind: TypeProto, value: Any) -> None:
        if kind.HasField("optional_type"):
            inner = kind.optional_type.elem_type
            if value is None:
                self.nodes.append(helper.make_node("Optional", [], [name], type=inner))
            else:
                self.feed(f"{_OWN}{name}", inner, value)
                self.nodes.append(helper.make_node("Optional", [f"{_OWN}{name}"], [name]))
        elif kind.HasField("sequence_type"):
            inner = kind.sequence_type.elem_type
            if not isinstance(value, list | tuple):
                raise Error(f"input {name!r} is a sequence; give a list of arrays, not {type(value).__name__}")
            parts = [f"{_OWN}{name}/{index}" for index in range(len(value))]
            for part, item in zip(parts, value, strict=True):
                self.feed(part, inner, item)
            if parts:
                self.nodes.append(helper.make_node("SequenceConstruct", parts, [name]))
            else:
                self.nodes.append(helper.make_node("SequenceEmpty", [], [name], dtype=inner.tensor_type.elem_type))
        else:
            self.inputs.append(helper.make_value_info(name, kind))
            self.feeds[name] = np.asarray(value)

    def derive(self, op: str, *inputs: str, **attributes: Any) -> str:
        """The name of a new node's result."""
        name = f"{_OWN}{op}/{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name


class PreparedModel(BackendRep):
    """A model, with the libraries that it has been compiled to."""

    def __init__(self, model: ModelProto, options: Mapping[str, Any]) -> None:
        self._model = model
        self._options = options
        self._programs: list[tuple[object, _Program]] = []

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes values by name, in order, or one array alone. Gives a tuple that the outputs' names also index."""
        graph, edges = self._model.graph, _Edges()
        types = {info.name: info.type for info in graph.input}
        for name, value in self._by_name(inputs).items():
            edges.feed(name, types[name], value)
        tensors = list(dict.fromkeys(info.name for info in graph.output if _is_tensor(info.type)))
        results = dict(zip(tensors, self._evaluate(edges, tensors), strict=True))
        values = [
            results[info.name] if info.name in results else self._fetch(edges, info.name, info.type)
            for info in graph.output
        ]
        return namedtupledict("Outputs", [info.name for info in graph.output])(*values)

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        graph = self._model.graph
        names = [info.name for info in graph.input]
        initialized = {tensor.name for tensor in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
        required = [name for name in names if name not in initialized]
        if isinstance(inputs, Mapping):
            if not set(required) <= inputs.keys() <= set(names):
                raise Error(f"the inputs are {required}, not {list(inputs)}; give a value for each")
            return {name: inputs[name] for name in names if name in inputs}
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) not in (len(required), len(names)):
            raise Error(f"{len(values)} values were given for the inputs {required}; give one for each")
        return dict(zip(required if len(values) == len(required) else names, values, strict=True))

    def _fetch(self, edges: _Edges, name: str, kind: TypeProto) -> Any:
        """A library gives a fixed number of tensors, so one finds out how many there are, and another gives them."""
        if kind.HasField("optional_type"):
            (present,) = self._evaluate(edges, [edges.derive("OptionalHasElement", name)])
            inner = kind.optional_type.elem_type
            return self._fetch(edges, edges.derive("OptionalGetElement", name), inner) if present else None
        if kind.HasField("sequence_type"):
            (length,) = self._evaluate(edges, [edges.derive("SequenceLength", name)])
            places = [edges.derive("Constant", value=onnx.numpy_helper.from_array(np.array(i))) for i in range(length)]
            return self._evaluate(edges, [edges.derive("SequenceAt", name, place) for place in places])
        return self._evaluate(edges, [name])[0]

    def _evaluate(self, edges: _Edges, outputs: list[str]) -> list[NDArray[Any]]:
        if not outputs:
            return []
        shapes = [(name, array.shape, array.dtype) for name, array in edges.feeds.items()]
        key = (shapes, list(edges.nodes), outputs)
        program = next(
            (program for known, program in self._programs if known == key and program.suits(edges.feeds)), None
        )
        if program is None:
            program = _Program(self._with_edges(edges, outputs), edges.feeds, self._options)
            self._programs = [(key, program), *self._programs[: KEPT_LIBRARIES - 1]]
        results = program.run(edges.feeds)
        return [results[name] for name in outputs]

    def _with_edges(self, edges: _Edges, outputs: list[str]) -> ModelProto:
        declared = {info.name: info for info in self._model.graph.output}
        if not edges.nodes and outputs == list(declared):
            return self._model
        model = ModelProto()
        model.CopyFrom(self._model)
        del model.graph.input[:], model.graph.output[:]
        model.graph.input.extend(edges.inputs)
        model.graph.node.extend(edges.nodes)
        model.graph.output.extend(declared.get(name, ValueInfoProto(name=name)) for name in outputs)
        return model


def _is_tensor(kind: TypeProto) -> bool:
    return not kind.HasField("sequence_type") and not kind.HasField("optional_type")


def _type_of(value: Any) -> TypeProto:
    if isinstance(value, list | tuple) and all(isinstance(item, np.ndarray) for item in value) and value:
        element_type = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element_type, None))
    array = np.asarray(value)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class TensorkilnBackend(Backend):
    """Keywords that `tensorkiln.compile` has for tuning, such as `target` and `opt_level`, go to it."""

    _OPTIONS = ("target", "executor", "strict", "precision", "opt_level", "disabled_passes")

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Only `CPU` is supported."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **_: Any) -> bool:
        """False if the model is sure to be refused, whatever it is fed."""
        if not cls.supports_device(device):
            return False
        if not all(_is_tensor(info.type) for info in (*model.graph.input, *model.graph.output)):
            return True
        try:
            report = check(model)
        except Error as error:
            return wants_constant(error) or wants_shape(error)
        return bool(report["compiles"]) or any(
            flag in str(report["reason"]) for flag in ("--const", "--shape", "--dim")
        )

    @classmethod
    def prepare(cls, model: ModelProto | str | os.PathLike[str], device: str = "CPU", **options: Any) -> PreparedModel:
        """Takes a model or its path. Nothing is compiled before the first run."""
        if not cls.supports_device(device):
            raise Error(f"there is no device {device!r}; choose 'CPU'")
        chosen = {key: value for key, value in options.items() if key in cls._OPTIONS}
        return PreparedModel(model if isinstance(model, ModelProto) else onnx.load(model), chosen)

    @classmethod
    def run_model(cls, model: ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
        """Prepares the model, and runs it once."""
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has a value for each input that the node names. `opset_version` defaults to the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise Error(f"{len(inputs)} values were given for the inputs {names}; give one for each")
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
            [ValueInfoProto(name=name) for name in node.output if name],
        )
        versions = {node.domain: 1, "": options.get("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in versions.items()])
        # Inference tells which outputs are sequences.
        return cls.run_model(onnx.shape_inference.infer_shapes(model), feeds, device, **options)


is_compatible = TensorkilnBackend.is_compatible
prepare = TensorkilnBackend.prepare
run_model = TensorkilnBackend.run_model
run_node = TensorkilnBackend.run_node
supports_device = TensorkilnBackend.supports_device
