"""`--offload acl`: what goes to Arm's Compute Library, and its answers under qemu."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import KILN, SHARED_MODELS, assert_close, kiln, litert
from quantized_layers import Scheme, add_layer, window_options
from tflite_builder import SAME, VALID, Activation, options

SHIM = KILN.parent / "aarch64" / "libkiln_acl.so"
ACL = {"target": "rpi4", "offload": "acl"}
needs_shim = pytest.mark.skipif(not SHIM.exists(), reason="Tensorkiln was built without Compute Library")


def assert_near_litert(m, *outputs, threads=1):
    content = m.build(*outputs)
    library = tk.compile(content, **ACL)
    assert (library.partitions.count, library.partitions.left) == (1, {})
    results = tk.Session(library, threads, on="qemu").run(m.feeds).values()
    for got, expected in zip(results, litert(content, m.feeds), strict=True):
        if expected.dtype == np.float32:
            assert_close([got], [expected], 1e-4)
        else:
            assert abs(got.astype(int) - expected).max() <= 1


def image(m, dtype, *shape):
    return m.input(m.floats(*shape)) if dtype == "float32" else m.quantize(m.input(m.integers(dtype, *shape)), 0.05, 9)


def layer(m, dtype, name, table, shape, weight_shape, axis=0):
    if dtype != "float32":
        return add_layer(m, Scheme(dtype, dtype), name, table, shape, weight_shape, axis=axis)
    return m.op(name, [image(m, dtype, *shape), m.floats(*weight_shape), m.floats(weight_shape[axis])], table)


@needs_shim
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
@pytest.mark.parametrize("threads", [1, 2])
def test_convolutions_and_dense_layers(m, dtype, threads):
    outputs = []
    windows = [
        (SAME, (3, 3), (1, 1), (1, 1)),
        (SAME, (5, 5), (2, 2), (1, 1)),
        (VALID, (3, 3), (1, 1), (2, 2)),
        (SAME, (3, 3), (2, 2), (1, 1)),
    ]
    for i, (padding, size, strides, dilations) in enumerate(
        [*windows, (SAME, (1, 1), (1, 1), (1, 1)), (VALID, (2, 4), (1, 3), (2, 1))]
    ):
        table = window_options("Conv2D", padding, strides, dilations, fusedActivationFunction=i % 4)
        outputs.append(layer(m, dtype, "CONV_2D", table, (1, 10, 13, 3 + 7 * i), (5 + 6 * i, *size, 3 + 7 * i)))
    for i, (padding, size, strides, dilations) in enumerate([*windows, windows[0]]):
        table = window_options("DepthwiseConv2D", padding, strides, dilations, fusedActivationFunction=i % 4)
        table.depthMultiplier = 2 if i == 4 else 1
        outputs.append(
            layer(m, dtype, "DEPTHWISE_CONV_2D", table, (1, 10, 13, 19), (1, *size, 19 * table.depthMultiplier), 3)
        )
    for rows in (1, 5):
        table = options("FullyConnected", fusedActivationFunction=Activation.RELU * (rows > 1))
        outputs.append(layer(m, dtype, "FULLY_CONNECTED", table, (rows, 33), (18, 33)))
    outputs.append(layer(m, dtype, "FULLY_CONNECTED", options("FullyConnected"), (4, 1), (5, 1)))
    assert_near_litert(m, *outputs, threads=threads)


@needs_shim
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_layer_that_pads_its_input_leaves_other_readers_alone(m, dtype):
    def read(name, weights, table):
        weights = m.quantize(m.constant(weights), 0.004, 128 if dtype == "uint8" else 0)
        bias = m.quantize(m.constant(np.zeros(8, np.int32)), 0.05 * 0.004, 0)
        return m.quantize(m.op(name, [x, weights, bias], table, dtype=dtype), 0.1, 20)

    x = image(m, dtype, 1, 6, 7, 8)
    clamped = window_options("DepthwiseConv2D", SAME, (1, 1), fusedActivationFunction=Activation.RELU6)
    clamped.depthMultiplier = 1
    pointwise = read("CONV_2D", m.integers(dtype, 8, 1, 1, 8), window_options("Conv2D", SAME, (1, 1)))
    assert_near_litert(m, pointwise, read("DEPTHWISE_CONV_2D", m.integers(dtype, 1, 3, 3, 8), clamped))


def test_a_padded_pointwise_convolution_is_left(m):
    padded = m.op("PAD", [m.input(m.floats(1, 5, 5, 4)), np.array([[0, 0], [1, 2], [1, 0], [0, 0]], np.int32)])
    m.op("CONV_2D", [padded, m.floats(4, 1, 1, 4), m.floats(4)], window_options("Conv2D", VALID, (1, 1)))
    partitions = tk.compile(m.build(), **ACL).partitions
    assert partitions.count == 0
    assert any("ignores the padding" in reason for reason in partitions.left.values())


@needs_shim
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_pools_and_sums(m, dtype):
    def result(name, inputs, table, scale=0.05, zero_point=9):
        output = m.op(name, inputs, table, dtype=dtype)
        return output if dtype == "float32" else m.quantize(output, scale, zero_point)

    x, y = image(m, dtype, 1, 7, 9, 19), image(m, dtype, 1, 7, 9, 19)
    total = result("ADD", [x, y], options("Add", fusedActivationFunction=Activation.RELU), 0.08, 30)
    outputs = [total, result("ADD", [total, x], options("Add"), 0.13, 20)]
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        for i, (padding, size, stride) in enumerate([(SAME, (3, 3), 2), (VALID, (2, 3), 1), (VALID, (7, 9), 1)]):
            table = window_options("Pool2D", padding, (stride, stride), filterHeight=size[0], filterWidth=size[1])
            table.fusedActivationFunction = Activation.RELU6 * (i == 1)
            outputs.append(result(name, [x], table))
    # Only the windows at the right edge overhang.
    table = window_options("Pool2D", SAME, (2, 2), filterHeight=2, filterWidth=2)
    outputs.append(result("AVERAGE_POOL_2D", [image(m, dtype, 1, 6, 7, 3)], table))
    assert_near_litert(m, *outputs)


def test_each_operator_that_is_left_says_why(m):
    def conv(shape, weights, name="CONV_2D", strides=(1, 1), channels=4):
        kind = "Conv2D" if name == "CONV_2D" else "DepthwiseConv2D"
        return m.op(name, [m.input(m.floats(*shape)), weights, m.floats(channels)], window_options(kind, SAME, strides))

    outputs = {
        "batch is not 1": conv((2, 5, 5, 4), m.floats(4, 3, 3, 4)),
        "has groups": conv((1, 5, 5, 4), m.floats(4, 3, 3, 2)),
        "not constant": conv((1, 5, 5, 4), m.input(m.floats(4, 3, 3, 4))),
        "3 by 3 or 5 by 5": conv((1, 5, 5, 4), m.floats(1, 3, 1, 4), "DEPTHWISE_CONV_2D"),
        "both 1 or both 2": conv((1, 5, 5, 4), m.floats(1, 3, 3, 4), "DEPTHWISE_CONV_2D", (1, 2)),
        "per channel": add_layer(
            m,
            Scheme("int8", "int8", per_channel=True),
            "CONV_2D",
            window_options("Conv2D", SAME, (1, 1)),
            (1, 5, 5, 4),
            (4, 3, 3, 4),
        ),
        "does not take this operator": m.op("TANH", [m.input(m.floats(3))]),
    }
    content = m.build(*outputs.values())
    library = tk.compile(content, **ACL)
    assert library.partitions.count == 0
    for wanted, reason in zip(outputs, library.partitions.left.values(), strict=True):
        assert wanted in reason
    assert_close(tk.Session(library, on="qemu").run(m.feeds).values(), litert(content, m.feeds))
    assert tk.compile(content).partitions == tk.Partitions()


@needs_shim
@pytest.mark.parametrize("executor", ["static", "dynamic"])
def test_partitions_take_turns_with_own_kernels(network, m, executor):
    def conv(x):
        return m.op("CONV_2D", [x, m.floats(4, 3, 3, 4), m.floats(4)], window_options("Conv2D", SAME, (1, 1)))

    first = conv(m.input(m.floats(1, 6, 6, 4)))
    m.op("ADD", [conv(m.op("TANH", [first])), first], options("Add"))
    Path("model.tflite").write_bytes(m.build())
    flags = ["model.tflite", "--target", "rpi4,rpi5", "--offload", "acl", "--executor", executor]
    assert "2 partitions for acl, with 3 operators; 1 left" in kiln("inspect", *flags)
    assert "matches" in kiln("verify", *flags, "--on", "qemu")


@needs_shim
@pytest.mark.parametrize("name", ["mobilenet_v1_025_224_float", "mobilenet_v1_025_128_uint8"])
def test_mobilenet_v1(name):
    if not (path := SHARED_MODELS / "tflite" / f"{name}.tflite").exists():
        pytest.skip("needs the public models")
    library = tk.compile(path, **ACL)
    (partition,) = library.partitions.offloaded
    assert sum("CONV_2D" in operator.op for operator in partition) == 28
    left = {operator.op: reason for operator, reason in library.partitions.left.items()}
    assert left.pop("SOFTMAX") == "Compute Library does not take this operator"
    assert set(left) <= {"RESHAPE"}
    (port,) = library.inputs
    feeds = [np.random.default_rng(0).uniform(0, 1 if port.dtype == np.float32 else 255, port.shape).astype(port.dtype)]
    (got,), (expected,) = tk.Session(library, on="qemu").run(feeds).values(), litert(path.read_bytes(), feeds)
    np.testing.assert_allclose(
        got.astype(float), expected, rtol=0, atol=1e-4 * expected.max() if "float" in name else 8
    )


def test_the_zoos_mobilenet_is_counted():
    account = json.loads(kiln("inspect", "zoo:mobilenet", "--target", "rpi4", "--offload", "acl", "--json"))
    kinds = [account["nodes"][item["node"]]["op"] for item in account["partitions"]["left"]]
    assert account["partitions"]["count"] in (1, 2)
    assert not any("conv" in kind.lower() for kind in kinds)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="this machine may have Compute Library itself")
def test_create_says_what_is_absent(network, tmp_path):
    """With a copy of Tensorkiln that has no shim."""
    for name in ("kiln", "libkiln.so"):
        shutil.copy(KILN.with_name(name), tmp_path)
    kiln("compile", "model.tflite", "--target", "rpi4", "--offload", "acl")

    def message():
        return subprocess.run(["./kiln", "bench", "model.so", "--on", "qemu"], capture_output=True, text=True).stderr

    assert "libkiln_acl.so is absent; put it beside the library" in message()
    # A shim beside the library, built for a version that is not there.
    link = [
        "clang-22",
        "--target=aarch64-linux-gnu",
        "-fuse-ld=lld-22",
        "-shared",
        "-nostdlib",
        "-xc",
        "/dev/null",
        "-xnone",
    ]
    subprocess.run([*link, "-Wl,-soname,libarm_compute.so.1", "-o", "gone.so"], check=True)
    subprocess.run([*link, "gone.so", "-o", "libkiln_acl.so"], check=True)
    assert "Compute Library is absent" in message()


def test_bad_choices(network):
    assert "choose from 'acl'" in kiln("compile", "model.tflite", "--offload", "npu", status=2)
    assert "runs on Arm" in kiln("compile", "model.tflite", "--offload", "acl", "--target", "x86-64", status=2)
    kiln("compile", "model.tflite", "--offload", "acl", "--target", "rpi4", "--emit", "ir", "-o", "cut.kir")
    assert "it holds a partition" in kiln("compile", "cut.kir", status=2)
