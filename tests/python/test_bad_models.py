"""A bad model gets an error that names the file, the node and the remedy, and leaves no output behind."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL, kiln
from tflite_builder import Activation, options, small_network


def assert_refused(pattern, check_status=2):
    """bad.tflite is in the working folder."""
    before = set(Path().iterdir())
    with pytest.raises(tk.Error, match=f"^bad.tflite: (?s:.*){pattern}"):
        tk.compile("bad.tflite")
    assert re.search(f"^kiln: bad.tflite: (?s:.*){pattern}", kiln("compile", "bad.tflite", "-o", "out.so", status=2))
    assert re.search(pattern, kiln("check", "bad.tflite", status=check_status))
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (None, "cannot read it: No such file or directory; check the path"),
        (b"", "the file is empty; export or download the model again"),
        (b"hello, world", "this is not a TFLite model .*; convert the model"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer; fetch the model itself"),
        (b"\x89HDF\r\n\x1a\n", "Keras HDF5 file; convert it"),
        (b"PK\x03\x04....", "the archive is damaged; download it again"),
        (b"\x1f\x8b\x08", "the archive is cut short; download it again"),
        (b"\x7fELF\x02\x01\x01", "a compiled library or program, not a model"),
        (small_network().build()[:700], "truncated or damaged: .* its 700 bytes; export or download it again"),
    ],
)
def test_bad_file(network, content, pattern):
    if content is not None:
        Path("bad.tflite").write_bytes(content)
    assert_refused(pattern)


def test_folder(network):
    Path("bad.tflite").mkdir()
    assert_refused("this is a folder; name a file")


CONV = r"node 0 \(CONV_2D 'conv'\)"
DAMAGE = [
    ("model", {"version": 4}, "version 4 of the TFLite format, not 3"),
    ("model", {"buffers": None}, r"tensor 2 \('t2'\): it refers to buffer 1, but there are 0"),
    ("model", {"subgraphs": []}, "it has no subgraph; the model is damaged"),
    ("graph", {"inputs": [99]}, "the list of inputs: it refers to tensor 99, but there are 10"),
    ("graph", {"inputs": [0, 0]}, "it is listed twice"),
    ("graph", {"inputs": []}, CONV + ": tensor 'image' is not an input, a constant or a node's result"),
    ("conv", {"inputs": [0, 77, 3]}, "node 0: it refers to tensor 77, but there are 10; the model is damaged"),
    ("conv", {"inputs": [0]}, CONV + ": input 1 is missing"),
    ("conv", {"inputs": [0, 2, 3, 3]}, CONV + ": it has 4 inputs, but takes 3"),
    ("conv", {"inputs": [4, 2, 3]}, r"node [01] \(.*\): it depends on its own result, so the graph has a cycle"),
    ("conv", {"inputs": [0, 2, 2]}, CONV + r": its bias is \[6, 3, 3, 3\], but it has 6 output channels"),
    ("conv", {"outputs": [4]}, r"node 1 \(RELU 'relu'\): it writes tensor 'relu', which node 0 writes too"),
    ("conv", {"opcodeIndex": 50}, "node 0: it refers to operator code 50, but there are 5"),
    ("conv", {"builtinOptionsType": 5}, CONV + ": its options are those of another operator"),
    ("window", {"strideW": 0}, CONV + r": the strides must be positive, not \[1, 0\]"),
    ("filter", {"buffer": 9}, r"tensor 2 \('t2'\): it refers to buffer 9, but there are 5"),
    (
        "filter",
        {"shape": [6, 3, 3, 30]},
        CONV + r": tensor 't2': float32\[6, 3, 3, 30\] needs 6480 bytes of data, but has 648",
    ),
    ("filter", {"shape": [6, 3, 3, 2]}, CONV + r": the filter \[6, 3, 3, 2\] does not match the 3 channels"),
    ("filter", {"shape": [6, -3, 3, 3]}, CONV + r": tensor 't2': the shape \[6, -3, 3, 3\] is negative"),
    ("image", {"shape": [2**31 - 1] * 4}, "input 'image': .* is over the limit of 64 GiB a tensor"),
    ("result", {"type": 2}, CONV + ": its result is float32, but tensor 'conv' is declared as int32"),
    (
        "weights",
        {"offset": 10**9, "size": 648},
        r"tensor 2 \('t2'\): its 648 bytes at offset 1000000000 lie outside the file",
    ),
]


@pytest.mark.parametrize(("part", "changes", "pattern"), DAMAGE)
def test_damaged_model(network, part, changes, pattern):
    graph = network.graph
    parts = {
        "model": network.model,
        "graph": graph,
        "conv": graph.operators[0],
        "window": graph.operators[0].builtinOptions,
    }
    parts |= {
        "image": graph.tensors[0],
        "result": graph.tensors[1],
        "filter": graph.tensors[2],
        "weights": network.model.buffers[1],
    }
    vars(parts[part]).update(changes)
    Path("bad.tflite").write_bytes(network.build())
    assert_refused(pattern)


def test_all_unsupported_operators_are_listed_at_once(network, m):
    x = m.input(m.floats(2, 2))
    for name in ["MyOp", "RELU", "MyOp", "FlexErf", "SKIP_GRAM", "edgetpu-custom-op"]:
        x = m.op(name, [x], shape=(2, 2))
    x = m.op("ADD", [x, x], options("Add", fusedActivationFunction=Activation.SIGN_BIT), shape=(2, 2))
    x = m.op("TRANSPOSE", [x, m.input(np.int32([1, 0]), "order")], shape=(2, 2))
    m.op("EXP", [m.op("CAST", [x], dtype="float16")], dtype="float16")
    Path("bad.tflite").write_bytes(m.build())

    lines = [
        "8 nodes cannot be compiled:",
        r"node 0 \(MyOp 't1'\) and 1 more like it: this custom operator is not supported; bind it .* --custom-op.*",
        r"node 3 \(FlexErf 't4'\): a Flex operator needs TensorFlow at run time; .* without SELECT_TF_OPS.*",
        r"node 4 \(SKIP_GRAM 't5'\): .*; .*",
        r"node 5 .*: the model is already compiled for an Edge TPU; use the .* given to edgetpu_compiler",
        r"node 6 \(ADD 't7'\): its fused activation 5 is not a kind of ReLU; .*",
        r"node 7 .*: its permutation \(tensor 'order'\) must be known at compile time; .*",
        r"node 9 .*: float16 arithmetic is not supported; convert the model to float32",
    ]
    assert_refused(r"\n  ".join(lines), check_status=1)
    with pytest.raises(tk.UnsupportedError):
        tk.compile("bad.tflite")
    report = json.loads(kiln("check", "bad.tflite", "--json", status=1))
    assert report["compiles"] is False
    assert [operator["index"] for operator in report["operators"] if operator["compiles"]] == [1, 8]
    assert "does not compile" in kiln("inspect", "bad.tflite")


def test_an_unknown_option_is_refused(m):
    m.op("RELU", [m.input(m.floats(2))], options("LeakyRelu", alpha=0.5))
    with pytest.raises(tk.UnsupportedError, match="it sets option slot 0, which this release does not know"):
        tk.compile(m.build())


def test_a_cut_avoids_an_unsupported_operator(m):
    m.op("NEG", [m.op("MyOp", [m.input(m.floats(2))], shape=[2], result="after")])
    assert tk.check(m.build(), inputs=["after"])["compiles"]


def test_flipped_bytes_never_crash_the_importer():
    content = small_network().build()
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(30_000 if FULL else 2000):
        damaged = bytearray(content)
        for place in random.integers(len(content), size=random.integers(1, 4)):
            damaged[place] = random.choice([0, 1, 127, 255, damaged[place] ^ 1 << random.integers(8)])
        try:
            tk.check(damaged)
        except tk.Error as error:
            assert "internal error" not in str(error)  # noqa: PT017
            refused += 1
    assert refused > 200
