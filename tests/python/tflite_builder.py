"""Builds small TFLite models with LiteRT's own schema classes, so that the tests share no numbers with the importer."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType
OLDEST_VERSIONS = {"BROADCAST_TO": 2}


def options(kind, **fields):
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class ModelBuilder:
    """Tensors are their indices. Where an operator takes a tensor, an array stands for a constant."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.inputs, self.graph.outputs, self.graph.operators = [], [], [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.operatorCodes = []
        self.model.buffers = [schema.BufferT()]
        self.feeds = []

    def floats(self, *shape, low=-1.0, high=1.0):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def tensor(self, shape=(), dtype="float32", name=None):
        tensor = schema.TensorT()
        tensor.shape = list(shape)
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def quantize(self, index, scale, zero_point=0, axis=0):
        """Gives a tensor one scale, or a list of them along `axis`. Returns the tensor."""
        parameters = schema.QuantizationParametersT()
        parameters.scale = np.atleast_1d(scale).astype(np.float32)
        parameters.zeroPoint = np.broadcast_to(zero_point, parameters.scale.shape).astype(np.int64)
        parameters.quantizedDimension = axis
        self.graph.tensors[index].quantization = parameters
        return index

    def integers(self, dtype, *shape):
        """Over the type's whole range."""
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def input(self, array, name=None):
        index = self.tensor(array.shape, array.dtype, name)
        self.graph.inputs.append(index)
        self.feeds.append(array)
        return index

    def constant(self, array, shape=None):
        array = np.asarray(array, np.int32 if isinstance(array, list) else None)
        index = self.tensor(array.shape if shape is None else shape, array.dtype)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def operator(self, name, inputs, outputs, table=None):
        """Adds an operator that writes existing tensors. An unknown name makes a custom operator."""
        opcode = schema.OperatorCodeT()
        opcode.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        opcode.deprecatedBuiltinCode = min(opcode.builtinCode, 127)
        opcode.version = OLDEST_VERSIONS.get(name, 1)
        opcode.customCode = None if hasattr(schema.BuiltinOperator, name) else name
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [item if isinstance(item, int) else self.constant(item) for item in inputs]
        operator.outputs = outputs
        if table is not None:
            kind = type(table).__name__[:-1]
            if hasattr(schema.BuiltinOptions, kind):
                operator.builtinOptionsType, operator.builtinOptions = getattr(schema.BuiltinOptions, kind), table
            else:
                operator.builtinOptions2Type, operator.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), table
        self.model.operatorCodes.append(opcode)
        self.graph.operators.append(operator)
        return operator

    def op(self, name, inputs, table=None, *, dtype="float32", shape=(), result=None):
        """Adds an operator with one new result. LiteRT and Tensorkiln both work its shape out."""
        output = self.tensor(shape, dtype, result)
        self.operator(name, inputs, [output], table)
        return output

    def build(self, *outputs):
        """By default the last operator's results are the model's."""
        self.graph.outputs = list(outputs or self.graph.outputs or self.graph.operators[-1].outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def add_subgraph(m):
    """A builder for one more subgraph of m's model, and its number."""
    inner = ModelBuilder(len(m.model.subgraphs))
    inner.model = m.model
    m.model.subgraphs.append(inner.graph)
    return inner, len(m.model.subgraphs) - 1


def small_network(seed=0):
    """Convolution, ReLU, mean, dense, softmax: from 'image' [1, 8, 8, 3] to 'scores' [1, 4]."""
    m = ModelBuilder(seed)
    image = m.input(m.floats(1, 8, 8, 3), "image")
    window = options("Conv2D", padding=SAME, strideH=1, strideW=1)
    conv = m.op("CONV_2D", [image, m.floats(6, 3, 3, 3), m.floats(6)], window, shape=(1, 8, 8, 6), result="conv")
    relu = m.op("RELU", [conv], shape=(1, 8, 8, 6), result="relu")
    mean = m.op("MEAN", [relu, [1, 2]], options("Reducer"), shape=(1, 6), result="mean")
    logits = m.op(
        "FULLY_CONNECTED", [mean, m.floats(4, 6), -1], options("FullyConnected"), shape=(1, 4), result="logits"
    )
    m.op("SOFTMAX", [logits], options("Softmax", beta=1.0), shape=(1, 4), result="scores")
    return m
