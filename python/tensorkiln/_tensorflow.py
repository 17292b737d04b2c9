"""Objects of TensorFlow and Keras, as the bytes of a model. TensorFlow is imported only once one is met."""

import inspect
from collections.abc import Mapping
from typing import Any

from tensorkiln._errors import Error, UnsupportedError

_MESSAGES = ("tensorflow.GraphDef", "tensorflow.MetaGraphDef", "tensorflow.SavedModel")
_KERAS = {"keras", "tf_keras"}
_OWN = "tensorkiln"


def owns(model: object) -> bool:
    return _is_message(model) or bool(_packages(model) & {"tensorflow", *_KERAS})


def is_spec(value: object) -> bool:
    return type(value).__name__ == "TensorSpec" and owns(value)


def describe(model: Any) -> str:
    """What errors call the model."""
    kind = type(model).__name__
    names = (getattr(model, key, None) for key in ("__name__", "name"))
    name = next((name for name in names if isinstance(name, str) and name != kind), "")
    return f"<{kind} {name}>" if name else f"<{kind}>"


def serialize(model: Any, shapes: Mapping[str, Any]) -> bytes:
    """`shapes` stands in for the input signature of a function that has none."""
    if not _is_message(model):
        try:
            model = _to_message(model, shapes)
        except Error as error:
            raise type(error)(f"{describe(model)}: {error}") from error.__cause__
    return bytes(model.SerializeToString(deterministic=True))


def parameter_names(model: Any) -> list[str] | None:
    """The inputs of a function or a Keras model that does not state their shapes; None for any other."""
    if _packages(model) & _KERAS:
        return None if getattr(model, "inputs", None) else _required_parameters(model.call)
    if hasattr(model, "get_concrete_function") and model.input_signature is None:
        return _required_parameters(model.python_function)
    return None


def _packages(value: object) -> set[str]:
    return {base.__module__.partition(".")[0] for base in type(value).__mro__}


def _is_message(model: object) -> bool:
    return getattr(getattr(model, "DESCRIPTOR", None), "full_name", None) in _MESSAGES


def _required_parameters(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _to_message(model: Any, shapes: Mapping[str, Any]) -> Any:
    import tensorflow as tf

    if isinstance(model, tf.Graph):
        return model.as_graph_def(add_shapes=True)
    if isinstance(model, tf.types.experimental.ConcreteFunction):
        return _to_meta_graph({"serving_default": model})
    if getattr(model, "signatures", None):
        return _to_meta_graph(model.signatures)
    try:
        concrete = _trace_keras(model, shapes) if _packages(model) & _KERAS else _trace_function(model, shapes)
    except (TypeError, ValueError) as error:
        raise Error(f"TensorFlow cannot trace it; check the shapes and types of its inputs: {error}") from error
    return _to_meta_graph({"serving_default": concrete})


def _spec(name: str, shape: Any, dtype: Any = "float32") -> Any:
    import tensorflow as tf

    if isinstance(shape, str):
        raise Error(f"tracing needs the shape of {name!r} as a tuple such as (1, None, 3), not as the text {shape!r}")
    if is_spec(shape):
        shape, dtype = shape.shape, shape.dtype
    return tf.TensorSpec([None if isinstance(size, str) or size == -1 else size for size in shape], dtype, name)


def _specs(names: list[str], shapes: Mapping[str, Any]) -> list[Any]:
    if missing := [name for name in names if name not in shapes]:
        raise Error(
            f"it does not state its inputs; give shapes={{{missing[0]!r}: (1, None, 3)}} with each one's shape, or its "
            "tf.TensorSpec if it is not float32"
        )
    return [_spec(name, shapes[name]) for name in names]


def _trace_function(function: Any, shapes: Mapping[str, Any]) -> Any:
    import tensorflow as tf

    if isinstance(function, tf.Module) and callable(function):
        method = function.__call__
        function = method if hasattr(method, "get_concrete_function") else tf.function(method)
    if not hasattr(function, "get_concrete_function"):
        raise Error("this is not a model; give a GraphDef, a tf.function, a concrete function or a Keras model")
    names = parameter_names(function)
    if names is None:
        return function.get_concrete_function()
    names += [name for name in shapes if name not in names]
    return function.get_concrete_function(**dict(zip(names, _specs(names, shapes), strict=True)))


def _trace_keras(model: Any, shapes: Mapping[str, Any]) -> Any:
    import keras
    import tensorflow as tf

    if "keras" in _packages(model) and keras.backend.backend() != "tensorflow":
        raise UnsupportedError("it does not use Keras's TensorFlow back end; set KERAS_BACKEND=tensorflow")
    names = parameter_names(model)
    if names is not None:
        specs = _specs(names, shapes)
        return tf.function(lambda *values: model(*values, training=False)).get_concrete_function(*specs)

    specs = [_spec(given.name, shapes.get(given.name, given.shape), given.dtype) for given in model.inputs]
    structure = getattr(model, "_inputs_struct", model.inputs)

    def call(*values: Any) -> Any:
        packed = tf.nest.pack_sequence_as(structure, values)
        return model(values[0] if len(values) == 1 and isinstance(packed, list) else packed, training=False)

    return tf.function(call).get_concrete_function(*specs)


def _to_meta_graph(functions: Mapping[str, Any]) -> Any:
    """Each function becomes a signature, and the variables that they capture get their present values."""
    import tensorflow as tf

    meta_graph = tf.compat.v1.MetaGraphDef()
    graph = meta_graph.graph_def
    restore = tf.compat.v1.NodeDef(name=f"{_OWN}/restore", op="NoOp")
    captured: dict[int, str] = {}
    for key, function in functions.items():
        prefix = f"{key}/" if len(functions) > 1 else ""
        own = function.graph.as_graph_def(add_shapes=True)
        count = len(function.inputs) - len(function.captured_inputs)
        captures = dict(
            zip((value.op.name for value in function.inputs[count:]), function.captured_inputs, strict=True)
        )
        for node in own.node:
            if node.op == "VariableV2":
                raise UnsupportedError("its variables are TensorFlow 1's; give the path of the SavedModel instead")
            if node.name in captures:
                value = captures[node.name]
                if id(value) not in captured:
                    captured[id(value)] = f"{_OWN}/captured_{len(captured)}"
                    _add_capture(graph, restore, captured[id(value)], value, function.variables)
                type_attribute = {"T": tf.compat.v1.AttrValue(type=value.dtype.as_datatype_enum)}
                graph.node.add(name=prefix + node.name, op="Identity", input=[captured[id(value)]], attr=type_attribute)
            else:
                graph.node.append(with_prefix(node, prefix))
        known = {definition.signature.name for definition in graph.library.function}
        graph.library.function.extend(f for f in own.library.function if f.signature.name not in known)
        graph.versions.CopyFrom(own.versions)
        _add_signature(meta_graph, key, function, function.inputs[:count], prefix)
    if restore.input:
        graph.node.append(restore)
        meta_graph.saver_def.restore_op_name = restore.name
    return meta_graph


def with_prefix(node: Any, prefix: str) -> Any:
    """Renames the node and its inputs, in place."""
    node.name = prefix + node.name
    node.input[:] = [f"^{prefix}{name[1:]}" if name.startswith("^") else prefix + name for name in node.input]
    if "_class" in node.attr:  # Placement hints, which name other nodes.
        del node.attr["_class"]
    return node


def _add_capture(graph: Any, restore: Any, name: str, value: Any, variables: Any) -> None:
    import tensorflow as tf

    attribute = tf.compat.v1.AttrValue
    is_variable = value.dtype == tf.resource
    if is_variable:
        value = next((variable for variable in variables if variable.handle is value), None)
        if value is None:
            raise UnsupportedError("it uses a lookup table or another resource; do that step outside the model")
    dtype = attribute(type=value.dtype.as_datatype_enum)
    content = attribute(tensor=tf.make_tensor_proto(value.numpy(), value.dtype))
    graph.node.add(name=f"{name}/value" if is_variable else name, op="Const", attr={"dtype": dtype, "value": content})
    if is_variable:
        shape, shared_name = attribute(shape=value.shape.as_proto()), attribute(s=name.encode())
        graph.node.add(name=name, op="VarHandleOp", attr={"dtype": dtype, "shape": shape, "shared_name": shared_name})
        graph.node.add(
            name=f"{name}/assign", op="AssignVariableOp", input=[name, f"{name}/value"], attr={"dtype": dtype}
        )
        restore.input.append(f"^{name}/assign")


def _add_signature(meta_graph: Any, key: str, function: Any, inputs: list[Any], prefix: str) -> None:
    import tensorflow as tf

    # A placeholder's own name is the argument's in lower case, and with fewer signs.
    input_names = list(getattr(function, "_arg_keywords", None) or [])
    if len(set(input_names)) != len(inputs):
        input_names = [value.op.name for value in inputs]
    results = function.structured_outputs
    output_names = [f"output_{index}" for index in range(len(function.outputs))]
    if isinstance(results, Mapping) and len(results) == len(tf.nest.flatten(results)) == len(function.outputs):
        output_names = [str(name) for name in sorted(results)]

    signature = meta_graph.signature_def[key]
    for side, names, values in (("inputs", input_names, inputs), ("outputs", output_names, function.outputs)):
        for name, value in zip(names, values, strict=True):
            port = getattr(signature, side)[name]
            port.name, port.dtype = prefix + value.name, value.dtype.as_datatype_enum
            port.tensor_shape.CopyFrom(value.shape.as_proto())
        if not prefix:
            meta_graph.collection_def[f"{_OWN}_{side}"].node_list.value.extend(names)
