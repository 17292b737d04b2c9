"""Graphs of any number of nodes, in the shapes that make a careless compiler quadratic or deeply recursive."""

from collections.abc import Callable
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8


class Onnx:
    def __init__(self, shape: list[int | str]) -> None:
        self.shape = shape
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs = ["x"]
        self.stated: list[str] = []
        self.random = np.random.default_rng(0)

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.uniform(0.1, 0.2, shape).astype(np.float32))

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], f"n{len(self.nodes)}", **attributes))
        return str(self.nodes[-1].output[0])

    def model(self, *outputs: str) -> bytes:
        inputs, stated = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shape) for name in names]
            for names in (self.inputs, self.stated)
        )
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "long", inputs, results, self.constants, value_info=stated)
        return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString())


Link = Callable[[Onnx, str], str]


def chain(link: Link, *shape: int | str) -> Callable[[int], bytes]:
    def build(count: int) -> bytes:
        g, x = Onnx(list(shape or (1, WIDTH))), "x"
        while len(g.nodes) < count:
            x = link(g, x)
        return g.model(x)

    return build


def dense(g: Onnx, x: str) -> str:
    return g.node("Relu", g.node("Add", g.node("MatMul", x, g.weights(WIDTH, WIDTH)), g.weights(WIDTH)))


def residual(g: Onnx, x: str) -> str:
    return g.node("Add", x, g.node("Relu", g.node("Conv", x, g.weights(WIDTH, WIDTH, 3, 3), pads=[1] * 4)))


def attention(g: Onnx, x: str) -> str:
    scores = g.node("Softmax", g.node("MatMul", x, g.node("Transpose", x, perm=[0, 2, 1])))
    return g.node("LayerNormalization", g.node("MatMul", scores, x), g.weights(WIDTH))


def quantized(g: Onnx, x: str) -> str:
    scale, zero = g.constant(np.float32(0.1)), g.constant(np.int8(0))
    weights = g.node("DequantizeLinear", g.constant(np.eye(WIDTH, dtype=np.int8)), scale, zero)
    return g.node("MatMul", g.node("DequantizeLinear", g.node("QuantizeLinear", x, scale, zero), scale, zero), weights)


def branch(g: Onnx, x: str) -> str:
    def arm(op: str) -> Any:
        name = f"{op}{len(g.nodes)}"
        return helper.make_graph(
            [helper.make_node(op, [x], [name])], name, [], [helper.make_empty_tensor_value_info(name)]
        )

    is_large = g.node("Greater", g.node("ReduceMax", x, keepdims=0), g.constant(np.float32(1)))
    return g.node("If", is_large, then_branch=arm("Neg"), else_branch=arm("Abs"))


def unknown(g: Onnx, x: str) -> str:
    """The importer looks up the stated type of its result, to go on to the next node."""
    g.stated.append(g.node(f"Unknown{len(g.nodes)}", x))
    return g.stated[-1]


def new_input(g: Onnx, x: str) -> str:
    g.inputs.append(f"x{len(g.inputs)}")
    return g.node("Add", x, g.inputs[-1])


def fan(joined: bool) -> Callable[[int], bytes]:
    """Every result is alive until the end."""

    def build(count: int) -> bytes:
        g = Onnx([1, WIDTH])
        parts = [g.node("MatMul", "x", g.weights(WIDTH, WIDTH)) for _ in range(count)]
        return g.model(g.node("Concat", *parts, axis=0)) if joined else g.model(*parts)

    return build


def skips(count: int) -> bytes:
    """As in a U-Net, the way up reads what the way down left."""
    g, down = Onnx([1, WIDTH]), ["x"]
    for _ in range(count // 3):
        down.append(g.node("MatMul", down[-1], g.weights(WIDTH, WIDTH)))
    x = down.pop()
    for skipped in reversed(down):
        x = g.node("Add", g.node("MatMul", x, g.weights(WIDTH, WIDTH)), skipped)
    return g.model(x)


def long_sum(count: int) -> bytes:
    g = Onnx([1, WIDTH])
    return g.model(g.node("Sum", *[g.node("Mul", "x", g.weights(WIDTH)) for _ in range(count)]))


def constants(count: int) -> bytes:
    g = Onnx([1, WIDTH])
    c = g.weights(WIDTH)
    for _ in range(count):
        c = g.node("Neg", c)
    return g.model(g.node("Add", "x", c))


def shape_arithmetic(count: int) -> bytes:
    g = Onnx(["batch", WIDTH])
    shape, one = g.node("Shape", "x"), g.constant(np.int64(1))
    for _ in range(count // 2):
        shape = g.node("Sub", g.node("Add", shape, one), one)
    return g.model(g.node("Reshape", "x", shape))


def lookups(count: int) -> bytes:
    """The importer asks at each link whether the index is a constant."""
    g = Onnx([1, WIDTH])
    index, table = g.node("ArgMax", "x", axis=1), g.constant(np.roll(np.arange(WIDTH), 1))
    for _ in range(count):
        index = g.node("Gather", table, index)
    return g.model(index)


def tensorflow_chain(count: int, ops: tuple[str, ...] = ("Identity", "Neg", "Softmax")) -> bytes:
    """As text, and last node first."""
    shape = f'attr {{ key: "shape" value {{ shape {{ dim {{ size: {WIDTH} }} }} }} }}'
    nodes = [f'node {{ name: "n0" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} {shape} }}']
    for i in range(1, count):
        nodes.append(f'node {{ name: "n{i}" op: "{ops[i % len(ops)]}" input: "n{i - 1}" }}')
    return "\n".join(reversed(nodes)).encode()


def tensorflow_variables(count: int) -> bytes:
    """Not frozen, so each variable's value is found by way of its initialiser."""
    dtype, shape = 'attr { key: "dtype" value { type: DT_FLOAT } }', f"shape {{ dim {{ size: {WIDTH} }} }}"
    value = f'attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT tensor_{shape} float_val: 1 }} }} }}'
    nodes = [tensorflow_chain(1).decode()]
    for i in range(1, count // 4):
        nodes += [
            f'node {{ name: "c{i}" op: "Const" {dtype} {value} }}',
            f'node {{ name: "v{i}" op: "VariableV2" {dtype} attr {{ key: "shape" value {{ {shape} }} }} }}',
            f'node {{ name: "v{i}/Assign" op: "Assign" input: "v{i}" input: "c{i}" }}',
            f'node {{ name: "n{i}" op: "Add" input: "n{i - 1}" input: "v{i}" }}',
        ]
    return "\n".join(nodes).encode()


def tflite_chain(count: int, is_int8: bool = False) -> bytes:
    kinds = [schema.BuiltinOperator.ABS, schema.BuiltinOperator.ADD]
    scale = schema.QuantizationParametersT(scale=[0.5], zeroPoint=[0]) if is_int8 else None
    dtype = schema.TensorType.INT8 if is_int8 else schema.TensorType.FLOAT32
    graph = schema.SubGraphT(inputs=[0], outputs=[count])
    graph.tensors = [schema.TensorT([1, WIDTH], dtype, name=f"t{i}", quantization=scale) for i in range(count + 1)]
    graph.operators = [schema.OperatorT(i % 2, [i, 0][: 1 + i % 2], [i + 1]) for i in range(count)]
    codes = [schema.OperatorCodeT(kind, builtinCode=kind) for kind in kinds]
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, codes, [graph], buffers=[schema.BufferT()]).Pack(builder), b"TFL3")
    return bytes(builder.Output())


GRAPHS: dict[str, Callable[[int], bytes]] = {
    "elementwise": chain(lambda g, x: g.node("Relu", g.node("Add", x, g.weights(WIDTH)))),
    "scales": chain(lambda g, x: g.node("Mul", x, g.weights())),
    "biases": chain(
        lambda g, x: g.node("Add", x if g.nodes else g.node("MatMul", x, g.weights(WIDTH, WIDTH)), g.weights(WIDTH))
    ),
    "identities": chain(lambda g, x: g.node("Identity", x)),
    "transposes": chain(lambda g, x: g.node("Transpose", x, perm=[1, 2, 0]), 2, 3, 4),
    "dense": chain(dense),
    "residual": chain(residual, 1, WIDTH, 4, 4),
    "attention": chain(attention, 2, 4, WIDTH),
    "quantized": chain(quantized),
    "open-batch": chain(dense, "batch", WIDTH),
    "branches": chain(branch),
    "refused": chain(unknown),
    "inputs": chain(new_input),
    "concatenated": fan(joined=True),
    "outputs": fan(joined=False),
    "sum": long_sum,
    "skips": skips,
    "constants": constants,
    "shape-arithmetic": shape_arithmetic,
    "lookups": lookups,
    "tensorflow": tensorflow_chain,
    "tensorflow-refused": lambda count: tensorflow_chain(count, ("Unknown",)),
    "tensorflow-variables": tensorflow_variables,
    "tflite": tflite_chain,
    "tflite-int8": lambda count: tflite_chain(count, is_int8=True),
}
