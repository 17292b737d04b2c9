"""Steps that add ONNX's elementwise operators."""

import numpy as np
from onnx import helper

from differential.draft import Rounding, Steps, need

step = Steps()

FLOATS = ["float32", "float64", "float16"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NUMBERS = FLOATS + INTEGERS

SMOOTH = "Sigmoid Sigmoid Tanh Erf Exp Softplus Softsign Elu Selu Celu Gelu Mish Sin Cos Atan Asinh Sinh Cosh".split()


def rounding_of(x, rounding=Rounding.ELEMENT):
    return rounding if x.dtype in FLOATS else Rounding.NONE


def is_small(x):
    """Frameworks take some integers through floats, which keep only so many bits."""
    return x.largest < 2**16


def cast(g, x, dtype):
    rounding = Rounding.ELEMENT if dtype in FLOATS and np.dtype(dtype).itemsize < np.dtype(x.dtype).itemsize else None
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), rounding=rounding or Rounding.NONE)


@step(9)
def exact_function(g):
    g.op(g.choice("Relu Relu Relu Relu Abs Neg Sign Floor Ceil Round Identity".split()), g.pick(NUMBERS))


@step(6)
def smooth_function(g):
    g.op(g.choice(SMOOTH), g.pick(FLOATS), rounding=Rounding.UNIT)


@step(2)
def sloped_function(g):
    name = g.choice(["LeakyRelu", "HardSigmoid", "HardSwish", "ThresholdedRelu"])
    alpha = None if name == "HardSwish" or g.chance(0.3) else g.random.uniform(-0.5, 1.5)
    g.op(name, g.pick(FLOATS), alpha=alpha, rounding=Rounding.UNIT)


@step(1.5)
def function_of_positives(g):
    x = g.pick(FLOATS)
    if min(array.min(initial=1) for array in x.arrays) <= 0:
        x = g.op("Add", g.op("Abs", x), g.positive(x.dtype, ()), rounding=Rounding.ELEMENT)
    name = g.choice(["Sqrt", "Log", "Reciprocal", "Pow"])
    g.op(name, x, *[g.partner(x)] * (name == "Pow"), rounding=Rounding.UNIT if name == "Log" else Rounding.LARGEST)


@step(0.7)
def whole_power(g):
    x = g.pick([*FLOATS, "int32", "int64"], where=lambda x: x.largest < 100)
    exponent = np.array(g.choice([1, 2, 2, 3, 4]), g.choice([x.dtype, "int64"]))
    g.op("Pow", x, exponent, rounding=rounding_of(x))


@step(12)
def arithmetic(g):
    x = g.pick(NUMBERS)
    operands = [x, g.partner(x)][:: g.choice([1, 1, -1])]
    g.op(g.choice(["Add", "Add", "Sub", "Mul", "Mul"]), *operands, rounding=rounding_of(x))


@step(2)
def division(g):
    def away_from_zero(dtype, shape):
        sizes = g.positive(dtype, shape) if dtype in FLOATS else g.random.integers(2, 20, shape)
        return np.asarray(sizes * (1 if dtype.startswith("u") else g.random.choice([-1, 1], shape)), dtype)

    x = g.pick(NUMBERS)
    divisor = g.operand(x.dtype, g.broadcastable_shape(x.shape), away_from_zero, fed=0.4)
    if g.chance(0.6):
        g.op("Div", x, divisor, rounding=rounding_of(x))
    else:
        fmod = x.dtype in FLOATS or (is_small(x) and g.chance(0.5))
        g.op("Mod", x, divisor, fmod=int(fmod), rounding=rounding_of(x))


@step(2.5)
def variadic(g):
    x, name = g.pick(NUMBERS), g.choice(["Max", "Min", "Sum", "Mean"])
    others = [g.partner(x) for _ in range(g.choice([0, 1, 1, 2]))]
    g.op(name, x, *others, rounding=Rounding.NONE if name in ("Max", "Min") else Rounding.LARGEST)


@step(2)
def clip(g):
    x = g.pick(NUMBERS)
    limits = [g.operand(x.dtype, []) if g.chance(0.8) else None for _ in range(2)]
    need(None in limits or all(low <= high for low, high in zip(*(y.arrays for y in limits), strict=True)))
    g.op("Clip", x, *limits)


@step(1)
def prelu(g):
    x = g.pick(FLOATS)
    g.op("PRelu", x, g.partner(x, may_grow=False), rounding=Rounding.ELEMENT)


@step(2.5)
def comparison(g):
    x = g.pick(NUMBERS)
    g.op(g.choice(["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"]), x, g.partner(x))


@step(8)
def logic(g):
    x, name = g.pick(["bool"]), g.choice(["And", "Or", "Xor", "Equal", "Not"])
    g.op(name, x, *[g.partner(x)] * (name != "Not"))


@step(2.5)
def selection(g):
    x = g.pick()
    y = g.partner(x, "float32") if x.dtype == "bool" else x
    g.op("Where", x if x.dtype == "bool" else g.partner(x, "bool"), *[y, g.partner(y)][:: g.choice([1, -1])])


@step(3)
def bits(g):
    x, name = g.pick(INTEGERS), g.choice(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift"])
    if name == "BitShift":
        counts = g.indices(x.dtype, g.broadcastable_shape(x.shape), np.iinfo(x.dtype).bits)
        g.op(name, x, counts, direction=g.choice(["LEFT", "RIGHT"]))
    else:
        g.op(name, x, *[g.partner(x)] * (name != "BitwiseNot"))


@step(4)
def conversion(g):
    x, dtype = g.pick(), g.choice([*NUMBERS, "bool", "float32", "float32", "float32", "float32", "int32"])
    if x.dtype in FLOATS and dtype in INTEGERS:
        # ONNX leaves a float that does not fit undefined.
        limits = np.iinfo(dtype)
        need(all(np.all((limits.min <= array) & (array <= limits.max)) for array in map(np.float64, x.arrays)))
    cast(g, x, dtype)


@step(1)
def gated(g):
    """The spellings of SiLU and GELU that exporters write."""
    x = g.pick(FLOATS)
    if g.chance(0.5):
        gate = g.op("Sigmoid", x, rounding=Rounding.UNIT)
    else:
        gate = g.op("Div", x, np.array(2**0.5, x.dtype), rounding=Rounding.ELEMENT)
        gate = g.op("Add", g.op("Erf", gate, rounding=Rounding.UNIT), np.array(1, x.dtype), rounding=Rounding.ELEMENT)
    g.op("Mul", x, gate, rounding=Rounding.ELEMENT)
