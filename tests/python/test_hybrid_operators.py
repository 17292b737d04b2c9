"""Float activations with integer weights. One wrongly rounded input would be far outside the tolerance."""

import numpy as np
import pytest

from harness import assert_matches_litert
from quantized_layers import (
    Scheme,
    add_batch_matmuls,
    add_convs,
    add_depthwise_convs,
    add_fully_connected,
    add_layer,
    add_transpose_convs,
    window_options,
)
from tflite_builder import SAME, options

PER_TENSOR = Scheme("float32", "int8")
PER_CHANNEL = Scheme("float32", "int8", per_channel=True)
INT4 = Scheme("float32", "int4", per_channel=True)


@pytest.mark.parametrize("scheme", [PER_CHANNEL, INT4], ids=str)
def test_conv(m, scheme):
    assert_matches_litert(m, *add_convs(m, scheme))


def test_conv_with_equal_scales_quantises_its_input_symmetrically(m):
    table = window_options("Conv2D", SAME, (2, 1))
    results = [add_layer(m, PER_TENSOR, "CONV_2D", table, (2, 7, 8, 5), (6, 3, 3, 5)) for _ in range(2)]
    m.quantize(m.graph.operators[-1].inputs[1], [0.01] * 6)
    assert_matches_litert(m, *results)


def test_depthwise_conv(m):
    assert_matches_litert(m, *add_depthwise_convs(m, PER_CHANNEL))


@pytest.mark.parametrize("scheme", [PER_TENSOR, PER_CHANNEL], ids=str)
def test_transpose_conv(m, scheme):
    assert_matches_litert(m, *add_transpose_convs(m, scheme))


@pytest.mark.parametrize("scheme", [PER_TENSOR, PER_CHANNEL, INT4, Scheme("float32", "uint8")], ids=str)
@pytest.mark.parametrize("asymmetric", [False, True])
def test_fully_connected(m, scheme, asymmetric):
    assert_matches_litert(m, *add_fully_connected(m, scheme, asymmetricQuantizeInputs=asymmetric))


@pytest.mark.parametrize(("scheme", "asymmetric"), [(PER_TENSOR, False), (PER_CHANNEL, True)], ids=str)
def test_batch_matmul(m, scheme, asymmetric):
    assert_matches_litert(m, *add_batch_matmuls(m, scheme, ((3,), (3,)), asymmetricQuantizeInputs=asymmetric))


@pytest.mark.parametrize("asymmetric", [False, True])
def test_rows_of_ties_zeros_and_one_sign(m, asymmetric):
    halves = np.arange(-32, 32) + 0.5
    rows = np.float32([halves, halves, halves, 0 * halves, abs(halves), -abs(halves), *m.floats(2000, 64)])
    rows[0, :2] = -127, 127
    rows[1, :2] = -100, 155
    rows[2, :2] = -127.5, 127.5
    identity = m.quantize(m.constant(np.eye(64, dtype=np.int8)), 1.0)
    table = options("FullyConnected", asymmetricQuantizeInputs=asymmetric)
    m.op("FULLY_CONNECTED", [m.input(rows), identity, -1], table)
    assert_matches_litert(m, tolerance=1e-6)
