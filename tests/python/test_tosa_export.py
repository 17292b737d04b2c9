"""Exported TOSA in Arm's reference model. `assert_matches_litert` does the same for every TFLite operator's test."""

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import litert
from litert_runs import convert
from quantized_layers import Scheme, add_convs, add_depthwise_convs, add_fully_connected
from tflite_builder import options
from tosa_export import assert_exports_alike, assert_within, export
from tosa_tools import needs_tosa_tools

pytestmark = needs_tosa_tools

MOVES = {"RESHAPE", "SLICE", "TRANSPOSE"}


def becomes(model):
    return [set(operator["tosa"]["operators"]) - MOVES for operator in tk.check(model)["operators"]]


@pytest.mark.parametrize(
    ("add", "operator"),
    [(add_convs, "CONV2D"), (add_depthwise_convs, "DEPTHWISE_CONV2D"), (add_fully_connected, "CONV2D")],
)
def test_a_per_channel_layer_is_exact_and_has_the_usual_form(m, add, operator):
    content = m.build(*add(m, Scheme("int8", "int8", per_channel=True)))
    verdict = assert_exports_alike(content, m.feeds, litert(content, m.feeds))
    assert (verdict["profiles"], verdict["inexact"]) == (["PRO-INT"], [])
    assert becomes(content)[0] - {"CLAMP"} == {operator, "RESCALE"}


@pytest.mark.parametrize("name", ["ADD", "MUL"])
def test_quantised_arithmetic_is_exact(m, name):
    every = np.arange(-128, 128, dtype=np.int8)
    operands = [m.input(every[:, None]), m.input(every[None, :])]
    result = m.op(name, operands, options(name.title()), dtype="int8")
    for tensor, scale, zero_point in zip([*operands, result], [0.031, 0.017, 0.052], [-7, 20, 3], strict=True):
        m.quantize(tensor, scale, zero_point)
    content = m.build()
    assert assert_exports_alike(content, m.feeds, litert(content, m.feeds))["inexact"] == []
    assert becomes(content) == [{name, "RESCALE"}]


def test_quantising_floats_is_named_as_inexact(m):
    x = m.input(np.float32(0.3) * (np.arange(-100, 100, dtype=np.float32) + np.float32(0.5)))
    m.quantize(m.op("QUANTIZE", [x], dtype="int8"), 0.3, 1)
    content = m.build()
    (inexact,) = assert_exports_alike(content, m.feeds, litert(content, m.feeds))["inexact"]
    assert (inexact["op"], inexact["steps"]) == ("QUANTIZE", 1)


def test_an_average_pool_is_exact_whatever_comes_before_it(m):
    x = m.input(np.arange(-128, 128, dtype=np.int8).reshape(1, 8, 8, 4))
    leaked = m.op("LEAKY_RELU", [x], options("LeakyRelu", alpha=0.2), dtype="int8")
    window = options("Pool2D", filterHeight=3, filterWidth=3, strideH=2, strideW=2)
    for tensor in [x, leaked, m.op("AVERAGE_POOL_2D", [leaked], window, dtype="int8")]:
        m.quantize(tensor, 0.1, -5)
    content = m.build()
    verdict = assert_exports_alike(content, m.feeds, litert(content, m.feeds))
    assert (verdict["profiles"], verdict["inexact"]) == (["PRO-INT"], [])


def test_an_int64_arg_max_becomes_int32(m):
    m.op("ARG_MAX", [m.input(m.floats(3, 7)), np.int32(1)], options("ArgMax", outputType=4), dtype="int64")
    content = m.build()
    verdict = assert_exports_alike(content, m.feeds, litert(content, m.feeds))
    assert "is int32, not int64" in verdict["notes"][0]
    assert (verdict["profiles"], becomes(content)) == (["PRO-FP"], [{"ARGMAX"}])


def branch_in_a_loop(x, count):
    def step(i, rows):
        row = tf.cond(tf.reduce_sum(x[i]) > 0, lambda: tf.tanh(x[i]), lambda: -x[i])
        return i + 1, rows * 0.5 + row

    return tf.while_loop(lambda i, _: i < count, step, [0, tf.zeros([4])])[1]


def test_branches_and_loops(m):
    content = convert(branch_in_a_loop, tf.TensorSpec([5, 4]), tf.TensorSpec([], tf.int32))
    feeds = [m.floats(5, 4), np.int32(4)]
    verdict = assert_exports_alike(content, feeds, litert(content, feeds))
    assert verdict["extensions"] == ["EXT-CONTROLFLOW"]


def test_a_tensorflow_model(m):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Input((9, 8, 4), batch_size=2),
            layers.Conv2D(6, 3, strides=2, padding="same", groups=2, activation="gelu"),
            layers.BatchNormalization(),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.Conv2DTranspose(3, 3),
            layers.AveragePooling2D(3, 2, padding="same"),
            layers.Reshape((6, 15)),
            layers.LSTM(5, return_sequences=True),
            layers.Softmax(),
        ]
    )
    x = m.floats(2, 9, 8, 4)
    assert_exports_alike(model, [x], [model(x).numpy()], shapes={model.inputs[0].name: x.shape})


def test_many_axes_and_many_parts_keep_to_the_level(m):
    def function(x):
        return tf.concat([x + i for i in range(70)], 0), tf.tile(tf.reshape(x, [2, 1, 3, 2]), [2, 3, 2, 2])

    x = m.floats(2, 6)
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec(x.shape))
    assert_exports_alike(concrete, [x], [result.numpy() for result in function(x)])


def test_a_wide_variable_keeps_its_value():
    total = tf.Variable([-70000, 5, 2**31 - 9])
    function = tf.function(lambda x: total.assign_add(x) + 0).get_concrete_function(tf.TensorSpec([3], tf.int32))
    x = np.int32([300, -4, 2])
    assert_exports_alike(function, [x], [total.numpy() + x])
    session = tk.Session(tk.compile(export(function)[0]))
    for _ in range(3):
        assert_within(session.run([x]).values(), [function(x).numpy()], tolerance=0, steps=0)


def test_a_variable_that_is_assigned_many_times_is_written_once():
    total = tf.Variable([1.0, 2.0])

    @tf.function(input_signature=[tf.TensorSpec([2])], autograph=False)
    def step(x):
        total.assign_add(x)
        tf.while_loop(lambda i, _: i < 2, lambda i, _: (i + 1, total.assign(total * 2) + 0), (0, x))
        return total + x

    function, x = step.get_concrete_function(), np.float32([3, -5])
    assert_exports_alike(function, [x], [np.float32([19, -17])])
    session = tk.Session(tk.compile(export(function)[0]))
    for _ in range(2):
        assert_within(session.run([x]).values(), [function(x).numpy()], tolerance=0, steps=0)


def test_an_int64_that_is_an_index_fits_in_int32(m):
    table, places = m.input(m.floats(9, 2)), m.input(np.float32([0, 3.5, 2]))
    whole = m.op("CAST", [places], dtype="int64")
    doubled = m.op("MUL", [whole, np.int64([2])], options("Mul"), dtype="int64")
    m.op("GATHER", [table, m.op("ADD", [doubled, np.int64([1])], options("Add"), dtype="int64")], options("Gather"))
    content = m.build()
    assert_exports_alike(content, m.feeds, litert(content, m.feeds))


def test_an_open_shape_says_how_to_fix_it():
    function = tf.function(tf.nn.relu).get_concrete_function(tf.TensorSpec([None, 3], name="x"))
    with pytest.raises(tk.UnsupportedError, match=r"known only at run time.*--shape"):
        export(function)
    assert export(function, dims={"x_0": 2})[1]["compatible"]
