"""Single layers, in old opsets and new, against ONNX Runtime with its optimisations off."""

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL
from onnx_builder import GraphBuilder, assert_matches_onnxruntime, single_node

RANDOM = np.random.default_rng(0)
MICROSOFT = {"domain": "com.microsoft"}


def f(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def reals(*values):
    return np.array(values, np.float32)


def case(op, *inputs, **keywords):
    words = [f"{key}={value}" for key, value in keywords.items() if key != "domain"]
    return pytest.param(op, inputs, keywords, id=" ".join([op, *words]))


def resizes():
    for mode in ("nearest", "linear", "cubic"):
        for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
            keywords = {"mode": mode, "coordinate_transformation_mode": coordinates, "opset": 13}
            yield case("Resize", f(1, 3, 5, 6), None, None, np.array([1, 3, 9, 4]), **keywords)


def recurrent_layers():
    for op, gates, outputs in (("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)):
        for direction, sides in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
            weights = [f(sides, gates * 5, 4) / 2, f(sides, gates * 5, 5) / 2, f(sides, gates * 10)]
            keywords = {"hidden_size": 5, "direction": direction, "outputs": outputs, "opset": 7}
            yield case(op, f(9, 3, 4), *weights, np.array([9, 1, 4], np.int32), f(sides, 3, 5), **keywords)
    yield case("GRU", f(3, 2, 4), f(1, 9, 4), f(1, 9, 3), f(1, 18), hidden_size=3, linear_before_reset=1)
    yield case("LSTM", f(3, 2, 4), f(1, 12, 4), f(1, 12, 3), None, None, None, None, f(1, 9), hidden_size=3, clip=0.5)


TOKENS = np.array([[1, 4, 2], [0, 3, 3]], np.int32)
CASES = [
    case("Conv", f(2, 4, 11), f(6, 2, 3), f(6), group=2, strides=[2], pads=[0, 2], opset=7),
    case("Conv", f(1, 3, 8, 7), f(5, 3, 3, 2), auto_pad="SAME_LOWER", strides=[2, 2], opset=7),
    case("Conv", f(1, 4, 8, 7), f(8, 1, 3, 3), group=4, dilations=[2, 1], pads=[2, 1, 2, 1], opset=11),
    case("Conv", f(1, 2, 5, 6, 7), f(3, 2, 2, 3, 3), f(3), pads=[1, 0, 1, 0, 1, 1], strides=[2, 1, 2]),
    case("ConvTranspose", f(1, 2, 4, 4), f(2, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2], opset=11),
    case("ConvTranspose", f(1, 4, 5, 5), f(4, 3, 3, 3), group=2, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
    case("ConvTranspose", f(2, 3, 6), f(3, 2, 4), f(2), strides=[3], dilations=[2], opset=7),
    case("ConvTranspose", f(1, 2, 3, 3, 3), f(2, 2, 2, 3, 2), strides=[2, 1, 2]),
    case("MaxPool", f(1, 3, 7, 8), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, pads=[1] * 4, opset=10),
    case("MaxPool", f(2, 2, 6, 5), kernel_shape=[2, 2], outputs=2, opset=8),
    case("MaxPool", f(1, 2, 4, 5, 6), kernel_shape=[2, 2, 3], opset=7),
    case("AveragePool", f(1, 3, 9), kernel_shape=[3], pads=[1, 1], count_include_pad=1, opset=7),
    case("AveragePool", f(1, 2, 5), kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1),
    case("AveragePool", f(1, 3, 6, 6), kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER", opset=11),
    case("LpPool", f(1, 2, 5, 5), kernel_shape=[2, 2], p=3, opset=11),
    case("GlobalAveragePool", f(2, 5, 3, 4, 2), opset=7),
    case("BatchNormalization", f(2, 3, 4, 4), f(3), f(3), f(3), reals(1, 2, 3), spatial=1, momentum=0.5, opset=7),
    case("BatchNormalization", f(5, 3), f(3), f(3), f(3), reals(1, 2, 3), epsilon=0.1, opset=9),
    case("InstanceNormalization", f(2, 3, 7), f(3), f(3), opset=7),
    case("GroupNormalization", f(2, 4, 3, 3), f(4), f(4), num_groups=2),
    case("LayerNormalization", f(2, 3, 20), f(3, 20), f(3, 20), axis=1, outputs=3, opset=17),
    case("LRN", f(1, 7, 3, 3), size=5, alpha=0.1, opset=7),
    case("Upsample", f(1, 2, 3, 3), scales=[1.0, 1.0, 2.0, 3.0], opset=7),
    case("Upsample", f(1, 2, 3, 3), reals(1, 1, 2, 2), mode="linear", opset=9),
    case("Resize", f(1, 2, 5, 5), reals(1, 1, 0.6, 1.5), opset=10),
    case("Resize", f(1, 2, 4, 5), reals(), reals(1, 1, 1.5, 2), mode="linear", opset=11),
    *resizes(),
    case("GridSample", f(1, 2, 4, 5), f(1, 3, 3, 2), mode="bicubic", padding_mode="reflection", opset=16),
    case("RoiAlign", f(1, 2, 8, 8), reals([0, 1, 6, 5]), np.array([0]), output_height=2, output_width=3, opset=10),
    *recurrent_layers(),
    case("BiasGelu", f(2, 3, 8), f(8), **MICROSOFT),
    case("FastGelu", f(2, 3, 8), f(8), **MICROSOFT),
    case("SkipLayerNormalization", f(2, 3, 16), f(2, 3, 16), f(16), f(16), f(16), epsilon=1e-5, **MICROSOFT),
    case("EmbedLayerNormalization", TOKENS, TOKENS % 2, f(5, 8), f(4, 8), f(2, 8), f(8), f(8), outputs=2, **MICROSOFT),
    case("Attention", f(2, 3, 8), f(8, 24), f(24), np.array([3, 2], np.int32), num_heads=2, **MICROSOFT),
    case("Attention", f(2, 3, 8), f(8, 24), f(24), np.minimum(TOKENS, 1), num_heads=2, **MICROSOFT),
    case("Attention", f(2, 3, 8), f(8, 24), f(24), num_heads=4, unidirectional=1, **MICROSOFT),
    case("MultiHeadAttention", f(2, 3, 8), f(2, 5, 8), f(2, 5, 12), f(28), num_heads=2, **MICROSOFT),
]


@pytest.mark.parametrize("open_axes", [False, [0]] if FULL else [False])
@pytest.mark.parametrize(("op", "inputs", "keywords"), CASES)
def test_layer(op, inputs, keywords, open_axes):
    model, feeds = single_node(op, inputs, constants=range(1, len(inputs)), open_axes=open_axes, **keywords)
    assert_matches_onnxruntime(model, feeds, 2e-5)


def kernel_families(model):
    return [launch["kernel"] for launch in tk.compile(model).summary["launches"]]


def test_no_transposes_are_left_between_layers():
    g = GraphBuilder()
    x = g.node("Relu", g.node("Conv", g.input(f(1, 3, 16, 16)), f(16, 3, 3, 3), f(16), strides=[2, 2]))
    x = g.node("Concat", g.node("MaxPool", x, kernel_shape=[1, 1]), g.node("Conv", x, f(16, 16, 1, 1)), axis=1)
    model = g.model(g.node("Conv", x, f(4, 32, 1, 1)))
    assert_matches_onnxruntime(model, g.feeds)
    assert "map" not in kernel_families(model)


def test_spelled_out_attention_and_layer_norm_are_fused():
    g = GraphBuilder(13)
    x = g.input(f(1, 70, 32), shape=[1, "length", 32])
    heads = [g.node("Reshape", g.node("MatMul", x, f(32, 32) / 6), np.array([1, -1, 2, 16])) for _ in range(3)]
    orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    q, k, v = (g.node("Transpose", head, perm=order) for head, order in zip(heads, orders, strict=True))
    mixed = g.node("MatMul", g.node("Softmax", g.node("Div", g.node("MatMul", q, k), np.float32(4))), v)
    y = g.node("Reshape", g.node("Transpose", mixed, perm=orders[0]), np.array([1, -1, 32]))
    centred = g.node("Sub", y, g.node("ReduceMean", y, axes=[-1]))
    variance = g.node("ReduceMean", g.node("Pow", centred, np.float32(2)), axes=[-1])
    model = g.model(g.node("Div", centred, g.node("Sqrt", g.node("Add", variance, np.float32(1e-5)))))
    assert_matches_onnxruntime(model, g.feeds)
    assert kernel_families(model) == ["contraction"] * 3 + ["attention", "rows"]
