"""Steps that add TFLite's elementwise operators."""

import numpy as np

from differential.draft import Rounding, Steps, need
from tflite_builder import Activation, options

step = Steps()

BYTES = ["int8", "uint8"]
QUANTIZED = [*BYTES, "int16"]
REALS = ["float32", *QUANTIZED]
NUMBERS = [*REALS, "int32", "int64"]

# LiteRT broadcasts no more axes than these, and stops the process beyond.
BROADCAST_RANKS = range(5)

FUNCTIONS = {
    "ABS": ["float32", "int8", "int16"],
    "ELU": ["float32", "int8"],
    "GELU": REALS,
    "HARD_SWISH": ["float32", *BYTES],
    "LEAKY_RELU": REALS,
    "RELU": REALS,
    "RELU6": REALS,
    "RELU_0_TO_1": ["float32", *BYTES],
    "RELU_N1_TO_1": ["float32", *BYTES],
}


def real(x):
    """The real values of all runs, in one list."""
    scale, zero_point = x.quantization or (1, 0)
    return (np.concatenate([array.ravel() for array in x.arrays]).astype(float) - zero_point) * scale


def reach(x):
    return np.abs(real(x)).max(initial=0)


def activation(g):
    return g.choice(
        [*[Activation.NONE] * 4, Activation.RELU, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]
    )


def requantized(g, x, new_reach):
    return g.quantization(x.dtype, new_reach)


@step(7)
def function(g):
    name = g.choice(FUNCTIONS)
    x = g.pick(FUNCTIONS[name])
    tables = {
        "GELU": options("Gelu", approximate=g.chance(0.5)),
        "LEAKY_RELU": options("LeakyRelu", alpha=g.random.uniform(0.05, 0.9)),
    }
    quantization = x.quantization if g.chance(0.2) else requantized(g, x, reach(x))
    rounding = Rounding.NONE if name.startswith(("RELU", "ABS")) else Rounding.UNIT
    g.op(name, [x], tables.get(name), quantization=quantization, rounding=rounding)


@step(3)
def squashing(g):
    x, name = g.pick(REALS), g.choice(["LOGISTIC", "TANH"])
    fixed = {
        "int8": (1 / 256, -128) if name == "LOGISTIC" else (1 / 128, 0),
        "uint8": (1 / 256, 0) if name == "LOGISTIC" else (1 / 128, 128),
        "int16": (2**-15, 0),
    }
    g.op(name, [x], quantization=fixed.get(x.dtype), rounding=Rounding.UNIT)


@step(1)
def exponential(g):
    x = g.pick(["float32", "int8", "int16"])
    g.op("EXP", [x], quantization=requantized(g, x, np.exp(real(x).max(initial=0))), rounding=Rounding.ELEMENT)


@step(2)
def float_function(g):
    x, name = g.pick(["float32"]), g.choice("SIN COS SQUARE NEG FLOOR CEIL ROUND SIGN".split())
    g.op(name, [x], rounding=Rounding.UNIT if name in ("SIN", "COS", "SQUARE") else Rounding.NONE)


@step(1)
def function_of_positives(g):
    x, name = g.pick(["float32", "int8", "int16"]), g.choice(["SQRT", "RSQRT", "LOG"])
    if real(x).min(initial=1) <= 0:
        floor = g.positive("float32", [1]) if x.dtype == "float32" else np.full(1, np.iinfo(x.dtype).max // 2, x.dtype)
        x = g.op("MAXIMUM", [x, g.constant(floor, x.quantization)])
    need(real(x).min(initial=1) > 0)
    g.op(name, [x], quantization=requantized(g, x, 2.0), rounding=Rounding.UNIT)


@step(12)
def arithmetic(g):
    x, name = g.pick(NUMBERS, BROADCAST_RANKS), g.choice(["ADD", "ADD", "SUB", "MUL", "MUL"])
    y = g.partner(x)
    need(y.rank in BROADCAST_RANKS and reach(x) * reach(y) < 2**30)
    quantization = requantized(g, x, reach(x) * reach(y) if name == "MUL" else reach(x) + reach(y))
    table = options(name.title(), fusedActivationFunction=activation(g))
    if name != "MUL":
        table.potScaleInt16 = False
    g.op(name, [x, y][:: g.choice([1, 1, -1])], table, quantization=quantization, rounding=Rounding.ELEMENT)


@step(1)
def division(g):
    def away_from_zero(dtype, shape):
        return np.asarray(g.random.uniform(2, 9, shape) * g.random.choice([-1, 1], shape), dtype)

    x, name = g.pick(["float32", "int32"], BROADCAST_RANKS), g.choice(["DIV", "DIV", "FLOOR_DIV", "FLOOR_MOD"])
    divisor = g.operand(x.dtype, g.broadcastable_shape(x.shape), away_from_zero, fed=0.4)
    g.op(name, [x, divisor], options("Div") if name == "DIV" else None, rounding=Rounding.ELEMENT)


@step(1)
def squared_difference(g):
    x = g.pick(["float32", "int8"], range(4))
    y = g.partner(x, may_grow=False)
    quantization = requantized(g, x, (reach(x) + reach(y)) ** 2 / 2)
    g.op("SQUARED_DIFFERENCE", [x, y], quantization=quantization, rounding=Rounding.ELEMENT)


@step(1.5)
def prelu(g):
    x = g.pick(REALS, range(1, 5))
    kind = "int8" if x.dtype == "int16" else x.dtype
    slopes = g.operand(kind, g.broadcastable_shape(x.shape[1:]), quantization=g.quantization(kind, 0.7))
    g.op("PRELU", [x, slopes], quantization=requantized(g, x, reach(x)), rounding=Rounding.ELEMENT)


@step(2)
def extreme(g):
    x = g.pick(NUMBERS, BROADCAST_RANKS)
    y = g.partner(x, may_grow=False)
    g.op(g.choice(["MAXIMUM", "MINIMUM"]), [x, y])


@step(1.5)
def comparison(g):
    x = g.pick(NUMBERS, BROADCAST_RANKS)
    y = g.partner(x, may_grow=False)
    # From a scale of 1 on, LiteRT shifts out of range.
    need(not x.quantization or max(x.quantization[0], y.quantization[0]) < 1)
    g.op(g.choice("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL".split()), [x, y], dtype="bool")


@step(12)
def logic(g):
    x, name = g.pick(["bool"], BROADCAST_RANKS), g.choice(["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"])
    g.op(name, [x] if name == "LOGICAL_NOT" else [x, g.partner(x, may_grow=False)])


@step(2)
def selection(g):
    # If all operands have one element, LiteRT takes the result's shape from the file instead of working it out.
    x = g.pick(ranks=BROADCAST_RANKS, where=lambda x: np.prod(x.least_shape) > 1)
    y = g.partner(x, g.choice(REALS), may_grow=False) if x.dtype == "bool" else x
    mask = x if x.dtype == "bool" else g.partner(x, "bool", may_grow=False)
    choices = [y, g.partner(y, may_grow=False)][:: g.choice([1, -1])]
    g.op("SELECT_V2", [mask, *choices], dtype=y.dtype, quantization=y.quantization)


@step(2)
def conversion(g):
    x = g.pick(["float32", "int32", "int64", "bool"])
    g.op("CAST", [x], dtype=g.choice(["float32", "float32", "int32", "int64", "bool"]))


@step(4)
def quantize(g):
    x = g.pick(REALS)
    dtype = g.choice({"float32": QUANTIZED, "int16": ["int8", "int16"]}.get(x.dtype, BYTES))
    g.op("QUANTIZE", [x], dtype=dtype, quantization=g.quantization(dtype, reach(x)))


@step(1.5)
def dequantize(g):
    g.op("DEQUANTIZE", [g.pick(QUANTIZED)], dtype="float32", rounding=Rounding.ELEMENT)
