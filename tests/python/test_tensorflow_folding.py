"""What TensorFlow spells out in several operators must reach the kernels as one."""

import re

import numpy as np
import pytest
import tensorflow as tf

from tensorflow_cases import Graph, assert_match_tensorflow, case, floats

WEIGHTS = floats(3, 3, 4, 4)
SCALE, OFFSET, MEAN, VARIANCE = floats(4), floats(4), floats(4), floats(4, low=0.1)


def operators_after_the_passes(network, x, mode, folder, like=None):
    """Also checks the answers, and in a dynamic graph at a second size."""
    larger = [[case(network, floats(*(2 + n if n != 4 else n for n in x.shape)))]] if mode == "dynamic" else []
    assert_match_tensorflow(mode, [case(network, x, like=like)], *larger)
    Graph([case(network, x)], mode).compile(dump_passes=folder)
    text = sorted(folder.glob("*remove_dead_code*"))[-1].read_text()
    # Kernels for run-time sizes have their images padded beforehand.
    incidental = {"constant", "ensure_shape", *(["pad"] if mode == "dynamic" else [])}
    return [name for name in re.findall(r"= (\w+)[ (]", text) if name not in incidental]


def convolve(x):
    return tf.nn.conv2d(x, WEIGHTS, 1, "SAME")


def fused_norm(x, **layout):
    return tf.compat.v1.nn.fused_batch_norm(x, SCALE, OFFSET, MEAN, VARIANCE, is_training=False, **layout)[0]


def spelled_norm(x):
    return tf.nn.batch_normalization(x, MEAN, VARIANCE, OFFSET, SCALE, 1e-3)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("norm", [fused_norm, spelled_norm])
def test_batch_normalisation_folds_into_its_convolution(norm, mode, tmp_path):
    def network(x):
        x = tf.nn.relu6(norm(tf.nn.bias_add(convolve(x), OFFSET)))
        return norm(tf.nn.depthwise_conv2d(x, WEIGHTS[..., :1], [1, 1, 1, 1], "SAME"))

    names = operators_after_the_passes(network, floats(1, 6, 7, 4), mode, tmp_path)
    assert names == ["conv", "add", "clamp", "conv", "add"]


def test_channels_first_layers_keep_their_channels_last_in_between(tmp_path):
    def network(x):
        def layer(x):
            y = tf.nn.conv2d(x, WEIGHTS, 1, "SAME", data_format="NCHW")
            return fused_norm(tf.nn.bias_add(y, OFFSET, "NCHW"), data_format="NCHW")

        x = tf.nn.relu(layer(x))
        return tf.nn.relu(layer(x) * SCALE[:, None, None] + x)

    def like(x):
        x = tf.nn.relu(fused_norm(convolve(tf.transpose(x, [0, 2, 3, 1])) + OFFSET))
        return tf.transpose(tf.nn.relu(fused_norm(convolve(x) + OFFSET) * SCALE + x), [0, 3, 1, 2])

    names = operators_after_the_passes(network, floats(1, 4, 6, 7), "static", tmp_path, like=like)
    assert names == ["transpose", "conv", "add", "clamp", "conv", "add", "add", "clamp", "transpose"]


def in_blocks(x, rates, padding, layer):
    return tf.nn.with_space_to_batch(x, rates, padding, lambda x, *_, **__: layer(x), [3] * len(rates) + [4, 4])


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_space_to_batch_around_a_convolution_becomes_dilation(mode, tmp_path):
    def network(x):
        x = in_blocks(x, [2, 3], "SAME", lambda x: tf.nn.conv2d(x, WEIGHTS, 1, "VALID"))
        return in_blocks(x, [2, 2], "VALID", lambda x: tf.nn.relu(fused_norm(tf.nn.conv2d(x, WEIGHTS, 1, "VALID"))))

    assert operators_after_the_passes(network, floats(1, 9, 10, 4), mode, tmp_path) == ["conv", "conv", "add", "clamp"]


def test_a_dilated_one_dimensional_convolution_moves_nothing(tmp_path):
    def network(x):
        return in_blocks(x, [3], "SAME", lambda x: tf.nn.conv1d(x, WEIGHTS[0], 1, "VALID"))

    assert set(operators_after_the_passes(network, floats(2, 11, 4), "static", tmp_path)) <= {"conv", "reshape", "pad"}


def test_blocks_stay_where_a_dilation_would_give_another_answer():
    def around(layer):
        def network(x):
            return tf.batch_to_space(layer(tf.space_to_batch(x, [2, 2], [[0, 0], [0, 0]])), [2, 2], [[0, 1], [1, 0]])

        return case(network, floats(1, 8, 8, 4))

    each_block = floats(4, 1, 1, 1)
    layers = [
        convolve,
        lambda x: tf.nn.conv2d(x, WEIGHTS[:2, :2], 2, "VALID"),
        lambda x: tf.nn.conv2d(x, WEIGHTS, 1, "VALID") * each_block,
        lambda x: tf.transpose(x, [0, 2, 1, 3]),
        lambda x: x[:, ::-1],
        lambda x: x * tf.reverse(x, [0]),
    ]
    assert_match_tensorflow("static", [around(layer) for layer in layers])


def test_extents_that_follow_from_shapes_are_known_to_be_equal(tmp_path):
    def network(x):
        rows = tf.shape(x)[0]
        counted = tf.range(rows // 2 * 2 + rows % 2)
        return tf.cast(counted, tf.float32)[:, None] + tf.slice(x, [0, 0], [rows, -1])

    assert_match_tensorflow("dynamic", [case(network, floats(5, 3))], [case(network, floats(2, 1))])
    Graph([case(network, floats(5, 3))], "dynamic").compile(dump_passes=tmp_path)
    text = sorted(tmp_path.glob("*remove_dead_code*"))[-1].read_text()
    assert "bind_extents" not in text
    assert "either" not in text


def test_activations_that_are_spelled_out_join_their_convolution():
    def network(x):
        x = convolve(x)
        x = convolve(tf.nn.relu(x) - SCALE * tf.nn.relu(-x))
        return x * tf.nn.relu6(x + 3) * np.float32(1 / 6)

    cases = [case(network, floats(1, 6, 7, 4))]
    assert_match_tensorflow("static", cases)
    assert len(Graph(cases, "static").compile().summary["launches"]) == 2
