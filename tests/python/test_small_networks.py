"""Several operators together."""

from pathlib import Path

import numpy as np

from harness import assert_matches_litert, kiln, litert
from tflite_builder import SAME, options


def test_verify_sees_layers_that_are_stored_in_another_form(network, m):
    x = m.quantize(m.input(m.integers("int8", 1, 5, 5, 4), "image"), 0.02, 3)
    layers = []
    for name in ("first", "second", "third"):
        weights = m.quantize(m.constant(m.integers("int8", 4, 3, 3, 4)), 0.002)
        bias = m.quantize(m.constant(np.zeros(4, np.int32)), 0.02 * 0.002)
        table = options("Conv2D", padding=SAME, strideH=1, strideW=1)
        x = m.quantize(m.op("CONV_2D", [x, weights, bias], table, dtype="int8", result=name), 0.02, -7)
        layers.append(x)
    first, second, third = litert(m.build(*layers), m.feeds)
    Path("model.tflite").write_bytes(m.build(x))
    np.save("image.npy", m.feeds[0])
    assert "in 1 output and 3 layers" in kiln("verify", "model.tflite")
    np.savez("expected.npz", first=first, second=second ^ 1, third=third)
    report = kiln("verify", "model.tflite", "--input", "image.npy", "--expect", "expected.npz", status=1)
    assert "first at node 1 (CONV_2D 'second'): error 1 " in report


def test_a_second_result_of_constants_can_be_a_shape(m):
    values, indices = m.tensor(), m.tensor([2], "int32")
    m.operator("TOPK_V2", [np.float32([0, 0, 8, 9]), np.int32(2)], [values, indices])
    m.op("RESHAPE", [m.input(m.floats(6)), indices])
    assert_matches_litert(m, expected=[m.feeds[0].reshape(3, 2)])
