"""Small models for the tests of what `kiln check` says about TOSA."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_builder import VALID, Activation, ModelBuilder, add_subgraph, options

HOSTILE = '</script><b>"&amp;{{report}}<!--\\'


def dense_relu(names=("x", "dense")):
    m = ModelBuilder()
    table = options("FullyConnected", fusedActivationFunction=Activation.RELU)
    m.op(
        "FULLY_CONNECTED",
        [m.input(m.floats(1, 16), names[0]), m.floats(8, 16), -1],
        table,
        shape=(1, 8),
        result=names[1],
    )
    return m


def int8_convolution(dtype="int8"):
    m = ModelBuilder()
    x = m.quantize(m.input(m.integers(dtype, 1, 4, 4, 2), "x"), 0.05)
    weights = m.quantize(m.constant(m.integers("int8", 3, 1, 1, 2)), 0.01)
    bias = m.quantize(m.constant(np.zeros(3, "int32" if dtype == "int8" else "int64")), 0.0005)
    window = options("Conv2D", padding=VALID, strideH=1, strideW=1)
    m.quantize(m.op("CONV_2D", [x, weights, bias], window, dtype=dtype, shape=(1, 4, 4, 3), result="y"), 0.1)
    return m


def around(operator, names=("before", "middle", "after")):
    """EXP, the operator, and TANH."""
    m = ModelBuilder()
    before = m.op("EXP", [m.input(m.floats(2, 3), "x")], shape=(2, 3), result=names[0])
    m.op("TANH", [m.op(operator, [before], shape=(2, 3), result=names[1])], shape=(2, 3), result=names[2])
    return m


def suppression():
    m = ModelBuilder()
    boxes = m.op("RESHAPE", [m.input(m.floats(1, 6, 4), "boxes"), [6, 4]], shape=(6, 4))
    scores = m.op("LOGISTIC", [m.input(m.floats(6), "scores")], shape=(6,))
    kept, count = m.tensor((5,), "int32", "kept"), m.tensor((), "int32", "count")
    m.operator("NON_MAX_SUPPRESSION_V4", [boxes, scores, np.int32(5), np.float32(0.5), np.float32(0.1)], [kept, count])
    m.op("GATHER", [boxes, kept], options("Gather"), shape=(5, 4), result="best")
    return m


def branches(if_true="EXP", if_false="TANH"):
    m = ModelBuilder()
    numbers = []
    for operator in (if_true, if_false):
        inner, number = add_subgraph(m)
        inner.graph.outputs = [inner.op(operator, [inner.input(m.floats(2))], shape=(2,), result=operator.lower())]
        numbers.append(number)
    table = options("If", thenSubgraphIndex=numbers[0], elseSubgraphIndex=numbers[1])
    m.op("IF", [m.input(np.array([True])), m.input(m.floats(2))], table, shape=(2,), result="chosen")
    return m


def two_signatures(first, second):
    m = ModelBuilder()
    m.model.signatureDefs = []
    for (builder, number), operator in zip([(m, 0), add_subgraph(m)], (first, second), strict=True):
        x = builder.input(m.floats(2))
        y = builder.op(operator, [x], shape=(2,), result=operator.lower())
        builder.graph.outputs = [y]
        inputs, outputs = [schema.TensorMapT("x", x)], [schema.TensorMapT("y", y)]
        m.model.signatureDefs.append(schema.SignatureDefT(inputs, outputs, operator.lower(), number))
    return m


def inexact():
    """TOSA has no float division, and a product with the reciprocal may round to the other side of a step."""
    m = ModelBuilder()
    quotient = m.op("DIV", [m.input(m.floats(4)), m.input(m.floats(4))], options("Div"), shape=(4,))
    m.quantize(m.op("QUANTIZE", [quotient], dtype="int8", shape=(4,)), 0.1)
    return m
