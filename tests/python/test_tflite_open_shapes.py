"""TFLite models whose inputs change shape from run to run, against LiteRT with its inputs resized."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import FULL, assert_close
from litert_runs import assert_series_matches, convert, litert_series
from test_recurrent_operators import integer_lstm, lstm, rnn, rnn_weights
from tflite_builder import Activation, ModelBuilder, options

IMAGE = tf.TensorSpec([None, None, None, 3], name="image")
SIZES = [(1, 16, 16, 3), (3, 9, 21, 3), (2, 33, 8, 3), (1, 16, 16, 3)]


def network(m):
    """A small segmenter and classifier, with most kinds of layer that such networks have."""
    stem, depthwise, pointwise = m.floats(3, 3, 3, 8), m.floats(3, 3, 8, 1), m.floats(1, 1, 8, 8)
    up, dense, bias = m.floats(3, 3, 4, 8), m.floats(8, 5), m.floats(8)

    def function(image):
        x = tf.nn.relu6(tf.nn.conv2d(image, stem, 2, "SAME") + bias)
        y = tf.nn.depthwise_conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), depthwise, [1] * 4, "VALID")
        x += tf.nn.conv2d(tf.nn.relu(y), pointwise, 1, "SAME")
        pooled = tf.concat([tf.nn.max_pool2d(x, 2, 2, "SAME"), tf.nn.avg_pool2d(x, 3, 2, "SAME")], 3)
        size = tf.shape(image)
        return (
            tf.nn.softmax(tf.reduce_mean(x, [1, 2]) @ dense / 8),
            tf.image.resize(pooled, size[1:3]),
            tf.nn.conv2d_transpose(x, up, [size[0], size[1], size[2], 4], 2, "SAME"),
            tf.reshape(x[:, 1:, ::-1], [size[0], -1]),
        )

    return function


def test_a_float_network(m):
    content = convert(network(m), IMAGE)
    assert_series_matches(content, [[m.floats(*size)] for size in SIZES])
    assert_series_matches(content, [[m.floats(2, 10, 7, 3)]], executor="static")


def test_an_int8_network(m):
    content = convert(network(m), IMAGE, samples=[[m.floats(*size)] for size in SIZES])
    series = [[m.integers("int8", *size)] for size in SIZES]
    assert_series_matches(content, series, dims={"image_0": (1, 3), "image_1": (8, 40), "image_2": (8, 40)})


@pytest.mark.skipif(not FULL, reason="converts a full-size network")
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_mobilenet(m, dtype):
    model = tf.keras.applications.MobileNetV2((None, None, 3), 0.35, include_top=False, weights=None, pooling="avg")
    for layer in model.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(m.floats(4, 64, 64, 3), training=True)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if dtype == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[m.floats(2, 64, 64, 3)]]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    make = m.floats if dtype == "float32" else lambda *size: m.integers("int8", *size)
    assert_series_matches(converter.convert(), [[make(*size)] for size in [(1, 64, 64, 3), (2, 45, 97, 3)]], 1e-4)


def test_attention_over_any_length(m):
    tokens = tf.keras.Input((None, 8))
    mixed = tf.keras.layers.LayerNormalization()(tf.keras.layers.MultiHeadAttention(2, 4)(tokens, tokens))
    content = tf.lite.TFLiteConverter.from_keras_model(tf.keras.Model(tokens, mixed)).convert()
    session = assert_series_matches(content, [[m.floats(1, 3, 8)], [m.floats(3, 9, 8)]], 1e-4)
    assert session.outputs[0].shape == session.inputs[0].shape


def test_which_axes_are_open(m):
    m.op("NEG", [m.input(m.floats(1, 1, 3), "serving_default_x:0")])
    m.graph.tensors[0].shapeSignature = [-1, -1, 3]
    m.model.signatureDefs = [schema.SignatureDefT(inputs=[schema.TensorMapT("x", 0)], signatureKey="serve")]
    content = m.build()

    def shape(**keywords):
        return tk.compile(content, **keywords).inputs[0].shape

    assert shape() == (1, 1, 3)
    assert shape(dims={"x_1": 7}) == (1, 7, 3)
    assert shape(dims={"serving_default_x_0": (1, 8), "x_1": (0, 5)}) == ("serving_default_x_0", "x_1", 3)
    assert shape(shapes={"x": ["batch", 2, None]}) == ("batch", 2, "serving_default_x_2")
    with pytest.raises(tk.Error, match=r"no input has a dimension named 'x_2'; .*'x_0'"):
        shape(dims={"x_2": 7})
    session = tk.Session(tk.compile(content, dims={"x_0": (1, 4)}))
    with pytest.raises(tk.Error, match="x_0"):
        session.run([m.floats(5, 1, 3)])


def test_an_input_of_unknown_rank_takes_any(m):
    content = convert(tf.negative, tf.TensorSpec(None, name="x"))
    assert_series_matches(content, [[m.floats(2, 3)], [m.floats(4, 3)]])


def test_shapes_that_disagree_leave_the_session_usable(m):
    m.op("ADD", [m.input(m.floats(2, 3)), m.input(m.floats(2, 3))], options("Add"), result="sum")
    series = [[m.floats(2, 3), m.floats(1, 3)], [m.floats(1, 3), m.floats(4, 3)], [m.floats(0, 3), m.floats(0, 3)]]
    session = assert_series_matches(m.build(), series)
    with pytest.raises(tk.Error, match=r"ADD 'sum'.*broadcast"):
        session.run([m.floats(2, 3), m.floats(3, 3)])
    assert_close(session.run(series[0]).values(), next(litert_series(m.build(), series)))


def test_squeezing_an_open_axis_is_an_error_and_not_another_rank(m):
    m.op("SQUEEZE", [m.input(m.floats(2, 1, 3))], options("Squeeze"))
    session = assert_series_matches(m.build(), [[m.floats(2, 1, 3)], [m.floats(5, 1, 3)]])
    with pytest.raises(tk.Error, match="would change the rank of its result"):
        session.run([m.floats(1, 1, 3)])


def test_movement_along_open_axes(m):
    def function(x):
        lengths = tf.fill(tf.shape(x)[:1], 2)
        return [
            *(x[1:], x[..., ::-1, :], x[:, -1], x[-3:, 1:-1], x[::2, 5::-2], x[: tf.shape(x)[1] - 3]),
            *(tf.tile(x, [2, 1, 3]), tf.pad(x, [[0, 0], [1, 1], [0, 2]], "REFLECT"), tf.stack([x, x], 1)),
            *(*tf.split(x, 2, 1), *tf.split(x, [1, -1], 1), tf.reshape(x, [-1, 2]), tf.transpose(x, [1, 2, 0])),
            *(tf.argmax(x, 1), tf.cumsum(x, 1, exclusive=True, reverse=True), tf.reverse_sequence(x, lengths, 1, 0)),
            *(tf.gather(x, lengths - 1, batch_dims=1), tf.gather_nd(x, [[0, 1]]), tf.nn.softmax(x, 1)),
            *(tf.linalg.set_diag(x[..., 0], tf.ones([tf.reduce_min(tf.shape(x)[:2])])), tf.reduce_mean(x, [0, 1])),
            *(tf.space_to_batch(x, [2], [[0, 0]]), tf.matmul(x, x, transpose_a=True), tf.zeros_like(x)),
        ]

    content = convert(function, tf.TensorSpec([None, None, 4], name="x"))
    assert_series_matches(content, [[m.floats(*size, 4)] for size in [(5, 8), (1, 2), (4, 4), (7, 2)]])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_quantised_operators_along_open_axes(m, dtype):
    def quantized(tensor, scale=0.05):
        return m.quantize(tensor, scale, {"int8": -3, "uint8": 120, "int16": 0}[dtype])

    x = quantized(m.input(m.integers(dtype, 2, 5, 7, 3)))
    size = m.input(np.int32([4, 4]))
    outputs = [quantized(m.op("MEAN", [x, [1, 2]], options("Reducer"), dtype=dtype), scale) for scale in (0.05, 0.013)]
    for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        outputs.append(quantized(m.op("RESIZE_BILINEAR", [x, size], options("ResizeBilinear", **flags), dtype=dtype)))
        table = options("ResizeNearestNeighbor", **flags)
        outputs.append(quantized(m.op("RESIZE_NEAREST_NEIGHBOR", [x, size], table, dtype=dtype)))
    shares = (2**-15, 0) if dtype == "int16" else (1 / 256, np.iinfo(dtype).min)
    outputs.append(m.quantize(m.op("SOFTMAX", [x], options("Softmax", beta=1.0), dtype=dtype), *shares))
    cases = [((2, 5, 7, 3), (11, 3)), ((1, 1, 1, 1), (2, 5)), ((1, 19, 8, 20), (1, 29)), ((3, 6, 6, 2), (6, 14))]
    assert_series_matches(m.build(*outputs), [[m.integers(dtype, *shape), np.int32(to)] for shape, to in cases])


def test_fused_sequences_of_any_length(m):
    """Their state lasts from call to call, as it does in LiteRT if the calls are joined into one."""
    outputs = [lstm(m), lstm(m, "int8", norm=True, peepholes=True, projection=4), integer_lstm(m, projection=5)]
    content = m.build(*outputs, rnn(m, "float32", (2, 3, 5), Activation.TANH, time_major=False))
    whole = [m.floats(2, 12, 5) if feed.dtype.kind == "f" else m.integers("int8", 2, 12, 5) for feed in m.feeds]
    session = tk.Session(tk.compile(content, shapes={f"t{i}": [2, "steps", 5] for i in m.graph.inputs}))
    pieces = [session.run([x[:, a:b] for x in whole]).values() for a, b in [(0, 7), (7, 7), (7, 8), (8, 12)]]
    joined = [np.concatenate(parts, 1) for parts in zip(*pieces, strict=True)]
    assert_close(joined, next(litert_series(content, [whole])))


@pytest.mark.parametrize("time_major", [False, True])
def test_both_directions_of_a_sequence_of_open_length(m, time_major):
    inputs = [m.input(m.floats(2, 2, 5), "x"), *rnn_weights(m, "float32", 5, 6, 2), *rnn_weights(m, "float32", 5, 6, 2)]
    table = options("BidirectionalSequenceRNN", timeMajor=time_major, fusedActivationFunction=Activation.TANH)
    m.operator("BIDIRECTIONAL_SEQUENCE_RNN", [*inputs, -1, -1, -1], [m.tensor(), m.tensor()], table)
    shape = [None, 2, 5] if time_major else [2, None, 5]
    x = m.floats(*(extent or 7 for extent in shape))
    assert_series_matches(m.build(), [[x], [-x]], shapes={"x": shape})


def test_a_long_sequence_is_a_loop_unless_the_executor_must_be_static():
    m = ModelBuilder()
    content = m.build(lstm(m, shape=(130, 2, 5), time_major=True))
    assert tk.compile(content).summary["executor"] == "dynamic"
    for executor in (None, "static"):
        assert_series_matches(content, [m.feeds, m.feeds], executor=executor)
