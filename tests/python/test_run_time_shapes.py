"""Open axes, bounds and several entries, as users of the package and the command meet them."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tensorkiln as tk
from harness import assert_close, kiln, litert
from tflite_builder import ModelBuilder, options, small_network

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def adder():
    m = ModelBuilder()
    total = m.op("ADD", [m.input(m.floats(1, 3), "a"), m.input(m.floats(1, 3), "b")], options("Add"), result="sum")
    twice = m.op("CONCATENATION", [total, total], options("Concatenation", axis=0), result="twice")
    return m.build(total, twice)


@pytest.fixture(scope="module")
def session():
    return tk.Session(tk.compile(adder(), shapes={"a": ("n", 3), "b": ("n", 3)}, dims={"n": (0, 50)}))


def test_ports_name_their_open_axes(session):
    assert [port.shape for port in session.inputs + session.outputs] == [("n", 3), ("n", 3), ("n", 3), (None, 3)]
    library = tk.compile(adder(), shapes={"a": (None, 3), "b": (-1, 3)}, dims={"b_0": 1})
    assert [port.shape for port in library.inputs] == [("a_0", 3), (1, 3)]


def test_each_run_has_its_own_shapes_and_arrays(session):
    feeds = [floats(2, count % 51, 3) for count in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for (a, b), results in zip(feeds, list(pool.map(lambda pair: session.run(list(pair)), feeds)), strict=True):
            assert_close(results.values(), [a + b, np.concatenate([a + b, a + b])])


@pytest.mark.parametrize(
    ("a", "b", "pattern"),
    [
        ((3,), (1, 3), r"input 'a' must have the shape \[n, 3\], not \[3\]"),
        ((2, 3), (2, 4), r"input 'b' must have the shape \[n, 3\], not \[2, 4\]"),
        ((51, 3), (51, 3), r"input 'a' has the shape \[51, 3\], but n must be from 0 to 50"),
        ((2, 3), (4, 3), r"input 'b' has the shape \[4, 3\], in which n is 4, but in input 'a' it is 2"),
    ],
)
def test_a_wrong_shape_is_named_and_the_session_lives_on(session, a, b, pattern):
    with pytest.raises(tk.Error, match=f"^<bytes>: {pattern}"):
        session.run([floats(*a), floats(*b)])
    assert session.run([[[1, 2, 3]], [[1, 1, 1]]])["sum"].tolist() == [[2, 3, 4]]


@pytest.mark.parametrize(
    ("keywords", "pattern"),
    [
        ({"executor": "vm"}, "there is no executor 'vm'; choose from 'static', 'dynamic'"),
        ({"shapes": {"a": ("2n", 3)}}, "the shape for 'a' holds \"2n\"; give numbers, None or -1"),
        ({"shapes": {"a": (-2, 3)}}, "the shape for 'a' holds -2"),
        ({"shapes": {"a": ("n", 3)}, "dims": {"n": (1, 2, 3)}}, "the dimension 'n' must be a number, or a pair"),
        ({"shapes": {"a": ("n", 3)}, "dims": {"n": (5, 2)}}, r"the dimension n cannot be 5\.\.2"),
        ({"shapes": {"a": ("n", 3)}, "dims": {"m": 1}}, "no input has a dimension named 'm'; choose from 'n'"),
        ({"shapes": {"a": ("n", 3)}, "executor": "static"}, "the static executor cannot run .*--dim n="),
    ],
)
def test_bad_options(keywords, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.compile(adder(), **keywords)


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("--shape image=?x8x-1x3", ["image_0", 8, "image_2", 3]),
        ("--shape image=batch,max_side,max_side,3 --dim batch=2 --dim max_side=4..", [2, "max_side", "max_side", 3]),
        ("--shape [None,8,8,3] --dim image_0=1..4", ["image_0", 8, 8, 3]),
    ],
)
def test_the_command_s_spellings(network, flags, shape):
    assert json.loads(kiln("inspect", "model.tflite", *flags.split(), "--json"))["inputs"][0]["shape"] == shape


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape image=batchx8x8x3", "'batch' is not an extent; write it as NAME=1x224x224x3, or to name axes as"),
        ("--dim batch", "--dim 'batch': write it as NAME=8 or NAME=1..512"),
        ("--dim batch=1..many", "write it as NAME=8"),
        ("--executor vm", "--executor: vm not in {static,dynamic}"),
    ],
)
def test_bad_flags(network, flags, message):
    assert message in kiln("check", "model.tflite", *flags.split(), status=2)


def test_every_verb_takes_open_shapes(network):
    flags = ["--shape", "image=batch,h,w,3", "--dim", "h=2..12"]
    kiln("compile", "model.tflite", *flags)
    assert "dimensions\n  batch  any\n  h      2..12\n" in kiln("inspect", "model.so")
    kiln("run", "model.so", "--input", "image.npy", "-o", "out.npz")
    assert_close(np.load("out.npz").values(), litert(small_network().build(), network.feeds))
    np.save("tall.npy", floats(1, 13, 2, 3))
    assert "tall.npy: input 'image' has the shape [1, 13, 2, 3], but h" in kiln(
        "run", "model.so", "-i", "tall.npy", status=2
    )

    report = json.loads(kiln("bench", "model.so", "--runs", 2, "--profile", "--json"))
    assert report["input_shapes"] == {"image": [1, 12, 64, 3]}
    assert report["layers"]
    report = json.loads(kiln("verify", "model.tflite", *flags, "--input", "image.npy", "--json"))
    assert report["input_shapes"] == {"image": [1, 8, 8, 3]}
    assert report["layers_compared"] >= 3


def test_a_picture_keeps_its_size_where_the_input_is_open(m, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = RANDOM.integers(256, size=(5, 7, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("photo.png")
    Path("echo.tflite").write_bytes(m.build(m.input(np.zeros((1, 1, 1, 1), np.uint8))))
    for shape, expected in (("?x?x?x3", pixels), ("1x3x?x?", pixels.transpose(2, 0, 1))):
        kiln("run", "echo.tflite", "--shape", shape, "--input", "photo.png", "-o", "out.npy")
        assert np.load("out.npy").shape == (1, *expected.shape)


TWO_ENTRIES = """kiln_ir 1
state {name="total", initial=float32[2] [0, 0]}

function "add"
  input {name="x"}
  output {name="total"}
graph (%x: float32[2]) {
  %old = read_state() {name="total", type=float32[2]}
  %new = add(%old, %x)
  write_state(%new) {name="total", type=float32[2]}
  return (%new)
}

function "scale"
  input {name="rows"}
  output {name="scaled"}
graph (%rows: float32[n, 2]) {
  %total = read_state() {name="total", type=float32[2]}
  %row = reshape(%total) {shape=[1, 2]}
  %scaled = mul(%rows, %row)
  return (%scaled)
}
"""


def test_any_entry_of_a_library_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tk.compile(TWO_ENTRIES.encode()).save("two.so")
    session, rows = tk.Session("two.so"), floats(5, 2)
    assert {key: value.inputs[0].shape for key, value in session.signatures.items()} == {"add": (2,), "scale": ("n", 2)}
    session.run([[2, 3]])
    assert_close(session.run({"rows": rows}, signature="scale").values(), [rows * np.float32([2, 3])])
    with pytest.raises(tk.Error, match=r"no signature 'sum'; choose from \['add', 'scale'\]"):
        session.run([rows], signature="sum")

    np.save("rows.npy", rows)
    assert "signature 'scale'\ninputs\n  rows  float32[n, 2]" in kiln("inspect", "two.so")
    assert "scaled  float32[5, 2]" in kiln("run", "two.so", "--signature", "scale", "--input", "rows.npy")
    assert "rows [1, 2]" in kiln("bench", "two.so", "--signature", "scale", "--runs", 1)
    assert "no signature 'sum'; choose from 'add', 'scale'" in kiln("run", "two.so", "--signature", "sum", status=2)
