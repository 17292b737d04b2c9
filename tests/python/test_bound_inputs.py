"""Inputs that become constants or state, in any format."""

import json
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import SHARED_MODELS, assert_close, kiln
from onnx_builder import GraphBuilder, single_node
from tflite_builder import ModelBuilder, options

X = np.float32([[1, 2, 3], [4, 5, 6]])


def tflite_sum(dtype="float32"):
    m = ModelBuilder()
    operands = [m.input(X.astype(dtype), name) for name in "xy"]
    m.op("ADD", operands, options("Add"), dtype=dtype, shape=X.shape, result="sum")
    return m.build()


def onnx_sum(dtype="float32", shape=X.shape):
    g = GraphBuilder()
    operands = [g.input(X.astype(dtype), name, shape) for name in "xy"]
    return g.model(g.node("Add", *operands, outputs=["sum"])).SerializeToString()


def fibonacci():
    """Each of two states is written from the other, and one output is an input as it came."""
    g = GraphBuilder()
    x, a, b = (g.input(X, name, ["rows", 3]) for name in ("x", "a", "b"))
    following = g.node("Add", g.node("Add", a, b), x, outputs=["next_b"])
    return g.model(g.node("Identity", b, outputs=["next_a"]), g.node("Identity", a, outputs=["old_a"]), following)


both_formats = pytest.mark.parametrize("make", [tflite_sum, onnx_sum])


@both_formats
@pytest.mark.parametrize("value", [2, True, -np.inf, [[1, 2, 3], [4.5, 5, 6]], X.astype(">f8"), np.asfortranarray(X)])
def test_constants(make, value):
    session = tk.Session(tk.compile(make(), constants={"y": value}))
    assert [port.name for port in session.inputs] == ["x"]
    np.testing.assert_array_equal(session.run([X])["sum"], X + value)


@both_formats
def test_large_integers_stay_exact(make):
    session = tk.Session(tk.compile(make("int64"), constants={"x": 2**60, "y": 1}))
    assert session.run([])["sum"].tolist() == [[2**60 + 1] * 3] * 2


def test_a_constant_settles_open_axes():
    library = tk.compile(tflite_sum(), shapes=dict.fromkeys("xy", ("rows", 3)), constants={"y": X})
    assert library.inputs[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("text", "axes"), [("1", [1]), ("0,1", [0, 1]), ("[-2]", [0]), ("axes.npy", [1]), ("[]", [0, 1])]
)
def test_the_flag(tmp_path, monkeypatch, text, axes):
    monkeypatch.chdir(tmp_path)
    g = GraphBuilder()
    inputs = g.input(X), g.input(np.int64([0]), "axes", [None])
    Path("m.onnx").write_bytes(g.model(g.node("ReduceSum", *inputs, keepdims=0)).SerializeToString())
    np.save("axes.npy", np.int32([1]))
    np.save("x.npy", X)
    kiln("run", "m.onnx", "--const", f"axes={text}", "--input", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), X.sum(tuple(axes)))


@both_formats
@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"z": 1}, "no input 'z'"),
        ({"y": 1.5}, "'y' is int32, which cannot hold 1.5"),
        ({"y": 2**31}, "cannot hold"),
        ({"y": [1, 2]}, r"'y' is \[2, 3\], but its constant is \[2\]"),
        ({"y": ["one"]}, "constant for 'y'.*not a boolean, an integer or a float"),
        ({"y": [[1], [1, 2]]}, "not an array of numbers"),
        ({"y": "absent.npy"}, "absent.npy"),
    ],
)
def test_bad_constants(make, constants, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(make("int32"), constants=constants)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--const", "image"], "--const takes NAME=NUMBER"),
        (["--const", "image=one"], "'one' is not a value"),
        (["--const", "image=[[1],[1,2]]"], "differ in length"),
        (["--const", "image=[1,[2]]"], "among its numbers"),
        (["--state", "image"], "--state takes INPUT=OUTPUT"),
        (["--state", "image=a", "--state", "image=b"], "twice"),
        (["--state", "image=scores", "--const", "image=0"], "both a constant and state"),
    ],
)
def test_bad_flags(network, flags, message):
    assert message in kiln("check", "model.tflite", *flags, status=2)


def assert_streams_as_by_hand(model, states, frames, **options):
    plain, kept = (tk.Session(tk.compile(model, states=pairs, **options)) for pairs in (None, states))
    assert [port.name for port in kept.inputs] == list(frames[0])
    for _ in range(2):
        state = {port.name: np.zeros(port.shape, port.dtype) for port in plain.inputs if port.name in states}
        for frame in frames:
            results = plain.run(frame | state)
            state = {name: results[output] for name, output in states.items()}
            wanted = [value for name, value in results.items() if name not in states.values()]
            assert_close(kept.run(frame).values(), wanted)
        assert all(value.any() for value in state.values())
        kept.reset()


@pytest.mark.parametrize("executor", ["static", "dynamic"])
def test_states_that_feed_each_other(executor):
    frames = [{"x": X * step} for step in range(1, 6)]
    assert_streams_as_by_hand(fibonacci(), {"a": "next_a", "b": "next_b"}, frames, dims={"rows": 2}, executor=executor)


@both_formats
def test_a_sole_output_stays(make, tmp_path):
    (tmp_path / "model").write_bytes(make())
    report = json.loads(kiln("compile", "model", "--state", "y=sum", "--json", cwd=tmp_path))
    session = tk.Session(tmp_path / report["library"])
    assert_close([session.run([X])["sum"] for _ in range(3)], [X, 2 * X, 3 * X])


def test_quantized_state_starts_at_its_zero_point(m):
    operands = [m.quantize(m.input(X.astype(np.int8), name), 0.5, -7) for name in "xy"]
    m.quantize(m.op("ADD", operands, options("Add"), dtype="int8", shape=X.shape, result="sum"), 0.5, -7)
    assert_close(tk.Session(tk.compile(m.build(), states={"y": "sum"})).run(m.feeds[:1]).values(), m.feeds[:1])


@pytest.mark.parametrize(
    ("model", "states", "message"),
    [
        (onnx_sum(), {"z": "sum"}, "no input 'z' to keep as state; choose from 'x', 'y'"),
        (onnx_sum(), {"y": "z"}, "no output 'z' to keep as state"),
        (onnx_sum(shape=["rows", 3]), {"y": "sum"}, "must have a fixed shape; give --dim rows=N"),
        (single_node("Transpose", [X])[0], {"x1": "y2"}, r"is float32\[3, 2\], so it cannot become the input 'x1'"),
        (single_node("IsNaN", [X])[0], {"x1": "y2"}, "is bool"),
    ],
    ids=["input", "output", "open", "shape", "type"],
)
def test_bad_states(model, states, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(model, states=states)


SILERO = {"shapes": {"input": (1, 576), "state": (2, 1, 128)}, "constants": {"sr": 16000}}


@pytest.mark.parametrize(
    ("name", "frame", "shape", "states", "keywords"),
    [
        ("dtln_1", "input_2", (1, 1, 257), {"input_3": "tf_op_layer_stack_2"}, {}),
        ("silero_vad", "input", (1, 576), {"state": "stateN"}, SILERO),
    ],
)
def test_public_streaming_models(m, name, frame, shape, states, keywords):
    path = SHARED_MODELS / "onnx" / f"{name}.onnx"
    if not path.exists():
        pytest.skip("needs the shared models")
    assert_streams_as_by_hand(path, states, [{frame: m.floats(*shape)} for _ in range(5)], **keywords)
