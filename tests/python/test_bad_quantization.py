"""Quantisation that makes no sense is refused with the tensor's name and a remedy; harmless slips are not."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import assert_close, litert, run
from quantized_layers import Scheme, add_layer, window_options
from tflite_builder import SAME, options


@pytest.fixture
def tensors(m):
    """Those of a sound depthwise convolution with four channels, by name."""
    table = window_options("DepthwiseConv2D", SAME, (1, 1), depthMultiplier=1)
    scheme = Scheme("int8", "int8", per_channel=True)
    output = add_layer(m, scheme, "DEPTHWISE_CONV_2D", table, (1, 5, 5, 4), (1, 3, 3, 4), axis=3)
    named = dict(zip(["image", "filter", "bias", "result"], [*m.graph.operators[0].inputs, output], strict=True))
    for name, index in named.items():
        m.graph.tensors[index].name = name
    return named


def refusal(m):
    with pytest.raises(tk.Error) as error:
        tk.compile(m.build())
    return str(error.value)


@pytest.mark.parametrize("name", ["image", "filter", "result"])
@pytest.mark.parametrize(("scale", "text"), [(0, "0"), (-0.5, "-0.5"), (np.inf, "inf"), (np.nan, "nan")])
def test_bad_scale(m, tensors, name, scale, text):
    m.graph.tensors[tensors[name]].quantization.scale[-1] = scale
    expected = f"tensor '{name}' has the scale {text}, which must be positive and finite; quantise the model again"
    assert expected in refusal(m)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("filter", ([0.1] * 3, 0, 3), "tensor 'filter' has 3 scales for axis 3 of [1, 3, 3, 4]"),
        ("filter", ([0.1] * 4, 0, 7), "tensor 'filter' has 4 scales for axis 7 of [1, 3, 3, 4]"),
        ("filter", ([0.1] * 3, 0, 1), "tensor 'filter' has its scales along axis 1, not along its channels, axis 3"),
        ("filter", ([0.1] * 4, 5, 3), "tensor 'filter' must have the zero point 0 here, but has 5"),
        ("image", ([0.1] * 4, 0, 3), "tensor 'image' must have one scale here, but has 4"),
        ("image", (0.1, 128), "tensor 'image' has the zero point 128, which int8 cannot hold"),
        ("result", (1e-30,), "which 32 bits cannot apply"),
    ],
)
def test_bad_parameters(m, tensors, name, parameters, expected):
    m.quantize(tensors[name], *parameters)
    assert f"{expected}; quantise the model again" in refusal(m)


def test_too_few_zero_points(m, tensors):
    m.graph.tensors[tensors["filter"]].quantization.zeroPoint = [0, 0]
    assert "tensor 'filter' has 4 scales but 2 zero points" in refusal(m)


def test_weights_without_scales(m, tensors):
    m.graph.tensors[tensors["filter"]].quantization = None
    assert "tensor 'filter' must have one scale here, but has 0" in refusal(m)


def test_mixed_types(m, tensors):
    m.graph.tensors[tensors["filter"]].type = schema.TensorType.UINT8
    assert "it cannot make int8 from an input of int8 and weights of uint8" in refusal(m)


def test_float_bias(m, tensors):
    m.graph.operators[0].inputs[2] = m.constant(m.floats(4))
    assert "its bias cannot be float32 with an input of int8" in refusal(m)


def test_int4_that_is_not_constant(m, tensors):
    m.graph.tensors[tensors["image"]].type = schema.TensorType.INT4
    assert "the type of tensor 'image' is int4, which is not supported" in refusal(m)


def test_int4_buffer_that_is_too_short(m, tensors):
    weights = m.graph.tensors[tensors["filter"]]
    weights.type = schema.TensorType.INT4
    m.model.buffers[weights.buffer].data = np.zeros(17, np.uint8)
    assert "tensor 'filter'" in refusal(m)


def test_sum_that_is_too_long_for_exact_int16(m):
    x, y = (m.quantize(m.input(np.zeros(shape, np.int16)), 1e-3) for shape in ((1, 40000), (40000, 1)))
    m.quantize(m.op("BATCH_MATMUL", [x, y], options("BatchMatMul"), dtype="int16"), 1.0)
    assert "too many terms to add up exactly; split the layer" in refusal(m)


def test_a_bias_may_name_the_axis_of_its_filter(m, tensors):
    """TensorFlow Lite Micro's person detector does that, though LiteRT will not load it."""
    expected = litert(m.build(), m.feeds)
    m.graph.tensors[tensors["bias"]].quantization.quantizedDimension = 3
    assert_close(run(m.build(), m.feeds), expected)
