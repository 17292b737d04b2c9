"""Runs a model in its own framework, and fetches any of its tensors."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._compile import Source
from tensorkiln._errors import Error
from tensorkiln._ports import TensorInfo
from tensorkiln._tensorflow import with_prefix

Arrays = dict[str, NDArray[Any]]
Feeds = Sequence[tuple[TensorInfo, NDArray[Any]]]


class LiteRT:
    """With its reference kernels, which define the answers of integer models."""

    name = "LiteRT"

    def __init__(self, source: Source, feeds: Feeds) -> None:
        try:
            from ai_edge_litert.interpreter import Interpreter, OpResolverType
        except ImportError:
            import tensorflow as tf

            Interpreter, OpResolverType = tf.lite.Interpreter, tf.lite.experimental.OpResolverType

        def load(kernels: Any) -> Any:
            return Interpreter(
                model_content=_content(source),
                experimental_op_resolver_type=kernels,
                experimental_preserve_all_tensors=True,
            )

        try:
            self._model = load(OpResolverType.BUILTIN_REF)
        except ValueError:  # A few operators have no reference kernel.
            self._model = load(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        details = self._model.get_input_details()
        by_name = {detail["name"] or f"tensor_{detail['index']}": detail for detail in details}
        if {port.name for port, _ in feeds} != by_name.keys():
            raise Error(f"{source.name}: LiteRT can start only from {list(by_name)}; give expected=")
        fed = [
            (by_name[port.name], _from_stored(array, np.dtype(by_name[port.name]["dtype"]))) for port, array in feeds
        ]
        for detail, array in fed:
            if tuple(detail["shape"]) != array.shape:
                self._model.resize_tensor_input(detail["index"], array.shape)
        self._model.allocate_tensors()
        for detail, array in fed:
            self._model.set_tensor(detail["index"], array)
        self._model.invoke()

    def outputs(self, ports: Sequence[TensorInfo], chosen: bool) -> list[NDArray[Any]]:
        if not chosen:
            return [self._model.get_tensor(detail["index"]) for detail in self._model.get_output_details()]
        tensors = self.tensors([port.name for port in ports])
        return [tensors[port.name] for port in ports]

    def tensors(self, names: Sequence[str]) -> Arrays:
        found = {}
        for detail in self._model.get_tensor_details():
            name = detail["name"] or f"tensor_{detail['index']}"
            if name in names and name not in found:
                with contextlib.suppress(ValueError):  # Its operator did not run.
                    found[name] = self._model.get_tensor(detail["index"])
        return found


class TensorFlow:
    """In a session of its own, so that the caller's variables keep their values."""

    name = "TensorFlow"

    def __init__(self, source: Source, feeds: Feeds) -> None:
        self._meta_graph, self._checkpoint = _read_meta_graph(source)
        self._feeds = feeds

    def outputs(self, ports: Sequence[TensorInfo], chosen: bool) -> list[NDArray[Any]]:
        names = [_tensor_name(port) for port in ports]
        nodes = {node.name for node in self._meta_graph.graph_def.node}
        used = [*names, *(_tensor_name(port) for port, _ in self._feeds)]
        with self._open(inline=any(name.partition(":")[0] not in nodes for name in used)) as session:
            return [np.asarray(value) for value in session.run(names, self._feed(session))]

    def tensors(self, names: Sequence[str]) -> Arrays:
        import tensorflow as tf

        with self._open(inline=True) as session:
            nodes = {operation.name for operation in session.graph.get_operations()}
            fetches = {name: _with_index(name) for name in names if name.partition(":")[0] in nodes}
            try:
                return dict(session.run(fetches, self._feed(session)))
            except (tf.errors.OpError, ValueError):
                pass
        # Some lie in a branch or a loop of TensorFlow 1, and cannot be fetched.
        found = {}
        for name, tensor in fetches.items():
            with contextlib.suppress(tf.errors.OpError, ValueError), self._start(session.graph) as fresh:
                found[name] = fresh.run(tensor, self._feed(fresh))
        return found

    def _feed(self, session: Any) -> Arrays:
        feeds = {}
        for port, array in self._feeds:
            tensor = session.graph.get_tensor_by_name(_tensor_name(port))
            feeds[tensor.name] = _from_stored(array, np.dtype(tensor.dtype.as_numpy_dtype))
        return feeds

    def _open(self, inline: bool) -> Any:
        import tensorflow as tf

        graph_def = self._meta_graph.graph_def
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(_inline_calls(graph_def) if inline else graph_def, name="")
        return self._start(graph)

    def _start(self, graph: Any) -> Any:
        import tensorflow as tf

        session = tf.compat.v1.Session(graph=graph)
        saver = self._meta_graph.saver_def
        if saver.restore_op_name and not saver.filename_tensor_name:
            session.run(saver.restore_op_name)
        elif saver.restore_op_name and Path(f"{self._checkpoint}.index").exists():
            session.run(saver.restore_op_name, {saver.filename_tensor_name: self._checkpoint})
        return session


def tensorflow_inputs(source: Source) -> list[str]:
    """The names of a TensorFlow model's inputs, in the compiled model's order."""
    meta_graph, _ = _read_meta_graph(source)
    if "tensorkiln_inputs" in meta_graph.collection_def:
        return list(meta_graph.collection_def["tensorkiln_inputs"].node_list.value)
    if "serving_default" in meta_graph.signature_def:
        return sorted(meta_graph.signature_def["serving_default"].inputs)
    return [node.name for node in meta_graph.graph_def.node if node.op == "Placeholder"]


def _content(source: Source) -> bytes:
    return _model_file(source).read_bytes() if source.is_path else source.content


def _model_file(source: Source) -> Path:
    path = Path(os.fsdecode(source.content))
    if not path.is_dir():
        return path
    return path / "saved_model.pb" if (path / "saved_model.pb").exists() else path / "saved_model.pbtxt"


def _tensor_name(port: TensorInfo) -> str:
    """A port's second name is the tensor's own."""
    return _with_index(port.alias or port.name)


def _with_index(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _from_stored(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Undoes `as_stored`."""
    if dtype.kind == "c":
        return array.view(dtype)[..., 0]
    return array.view(dtype) if dtype.name == "bfloat16" else array


def _read_meta_graph(source: Source) -> tuple[Any, str]:
    """The graph that is compiled, and where its checkpoint would be."""
    import tensorflow as tf
    from google.protobuf import message, text_format
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    content = _content(source)
    path = _model_file(source) if source.is_path else Path("<bytes>")

    def parse(kind: Any) -> Any:
        try:
            return text_format.Parse(content.decode(), kind())
        except (UnicodeDecodeError, text_format.ParseError):
            pass
        try:
            return kind.FromString(content)
        except message.DecodeError:
            return kind()

    if (graph := parse(tf.compat.v1.GraphDef)).node and all(node.op.isprintable() and node.op for node in graph.node):
        return tf.compat.v1.MetaGraphDef(graph_def=graph), ""
    if (meta_graph := parse(tf.compat.v1.MetaGraphDef)).graph_def.node and not content.startswith(b"\x08"):
        return meta_graph, str(path.with_suffix(""))
    serving = min(
        parse(SavedModel).meta_graphs, key=lambda m: ("serve" not in m.meta_info_def.tags, len(m.meta_info_def.tags))
    )
    return serving, str(path.parent / "variables" / "variables")


def _inline_calls(graph_def: Any) -> Any:
    """Puts each called function's nodes into the graph as CALL/NODE, which is how the compiler names them."""
    import tensorflow as tf
    from tensorflow.python.framework.function_def_to_graph import function_def_to_graph_def

    functions = {function.signature.name: function for function in graph_def.library.function}
    result = tf.compat.v1.GraphDef(library=graph_def.library, versions=graph_def.versions)
    copy = tf.compat.v1.GraphDef(node=graph_def.node)
    pending = list(copy.node)
    # The conversion looks up the functions that a body calls in the default graph.
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        while pending:
            call = pending.pop()
            if call.op not in ("PartitionedCall", "StatefulPartitionedCall"):
                result.node.append(call)
                continue
            function, prefix = functions[call.attr["f"].func.name], f"{call.name}/"
            body, flat_names = function_def_to_graph_def(function)
            awaited = [name for name in call.input if name.startswith("^")]
            arguments = {
                prefix + a.name: name for a, name in zip(function.signature.input_arg, call.input, strict=False)
            }
            for node in (with_prefix(node, prefix) for node in body.node):
                if node.name in arguments:
                    inputs, attributes = [arguments[node.name], *awaited], {"T": node.attr["dtype"]}
                    result.node.add(name=node.name, op="Identity", input=inputs, attr=attributes)
                else:
                    pending.append(node)
            inputs = [prefix + flat_names[function.ret[output.name]] for output in function.signature.output_arg]
            effects = [f"^{prefix}{name}" for name in function.control_ret.values()]
            if inputs:
                result.node.add(name=call.name, op="IdentityN", input=inputs + effects, attr={"T": call.attr["Tout"]})
            else:
                result.node.add(name=call.name, op="NoOp", input=effects)
    return result
