"""Tensorkiln beside ONNX's own tools: the backend interface, `compare`, and sharing a process with them."""

import subprocess
import sys
import unittest

import numpy as np
import onnx.backend.test.runner
import pytest
from onnx import helper

import tensorkiln as tk
from harness import FULL, assert_close
from onnx_builder import GraphBuilder, single_node
from onnx_node_cases import CASES
from tensorkiln import _specialization, onnx_backend
from tosa_tools import HOME

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TORCH_PYTHON = HOME / "venv-torch" / "bin" / "python"


def test_it_compiles_again_only_for_new_shapes_and_new_axes(monkeypatch):
    compiled = []

    def counting(*arguments, **keywords):
        library = tk.compile(*arguments, **keywords)
        compiled.append([port.name for port in library.inputs])
        return library

    monkeypatch.setattr(_specialization, "compile", counting)
    g = GraphBuilder()
    x, axes, offset = g.input(X, "x", open_axes=True), g.input(np.int64([0]), "axes"), g.input(np.int64(0), "offset")
    total = g.node("Add", g.node("ReduceSum", x, axes, keepdims=0), g.node("Cast", offset, to=1), outputs=["total"])
    prepared = onnx_backend.prepare(g.model(total))
    axis = np.int64([0])
    for step, (array, axis[0]) in enumerate([(X, 0), (-X, 0), (X, 1), (X.T, 1), (X, 0)]):
        assert_close([prepared.run([array, axis, np.int64(step)])["total"]], [array.sum(axis[0]) + step])
    assert compiled[-1] == ["x", "offset"]
    assert compiled.count(["x", "offset"]) == 3


def test_run_node():
    assert_close(
        onnx_backend.run_node(helper.make_node("Clip", ["x", "", "high"], ["y"]), [X, np.float32(2)]), [X.clip(max=2)]
    )
    old = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert_close(onnx_backend.run_node(old, [X], opset_version=11), [X[None]])
    (grown,) = onnx_backend.run_node(helper.make_node("SequenceInsert", ["s", "x"], ["t"]), [[X, X[:1]], -X])
    assert_close(grown, [X, X[:1], -X])


def test_devices_compatibility_and_bad_feeds():
    relu, feeds = single_node("Relu", [X])
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:1")
    assert onnx_backend.is_compatible(relu)
    assert onnx_backend.is_compatible(single_node("Unsqueeze", [X, np.int64([0])])[0])
    assert not onnx_backend.is_compatible(single_node("Mystery", [X], domain="elsewhere")[0])
    assert_close(onnx_backend.run_model(relu, feeds), [X])
    with pytest.raises(tk.Error, match="no device 'CUDA'"):
        onnx_backend.prepare(relu, "CUDA")
    with pytest.raises(tk.Error, match="2 values were given"):
        onnx_backend.run_model(relu, [X, X])
    with pytest.raises(tk.Error, match="must be float32"):
        onnx_backend.run_model(relu, [X.astype(np.int32)])


def test_onnxs_runner_drives_it(monkeypatch):
    chosen = [CASES[name] for name in ("relu", "unsqueeze_two_axes", "sequence_insert_at_back")]
    monkeypatch.setattr(onnx.backend.test.runner, "load_model_tests", lambda kind: chosen if kind == "node" else [])
    result = onnx.backend.test.runner.Runner(onnx_backend).test_suite.run(unittest.TestResult())
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) == len(chosen)


def test_compare_asks_onnx_runtime():
    g = GraphBuilder()
    hidden = g.node("MatMul", g.input(X, "x", open_axes=[0]), X.T.copy(), outputs=["hidden"])
    model = g.model(g.node("Neg", hidden, outputs=["y"]))
    assert_close(tk.testing.compare(model, [X[:1]]).values(), [-X[:1] @ X.T])
    assert_close(tk.testing.compare(model, {"x": X}, outputs=["hidden"]).values(), [X @ X.T])
    with pytest.raises(AssertionError, match="no layer before it differs from ONNX Runtime's"):
        tk.testing.compare(model, [X], expected=[X @ X.T])


SHARED_PROCESS = """
import sys
for name in sys.argv[1:]:
    __import__(name)
    assert sys.argv[1] != "tensorkiln" or name != "tensorkiln" or "onnx" not in sys.modules
import numpy as np, onnx.parser, onnxruntime, tensorkiln as tk

x = np.float32([[-1, 2]])
if "torch" in sys.argv:
    import torch
    model = torch.onnx.export(torch.nn.ReLU().eval(), (torch.from_numpy(x),)).model_proto
else:
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> relu (float[1, 2] x) => (float[1, 2] y) { y = Relu(x) }'
    )
assert [y.tolist() for y in tk.testing.compare(model, [x]).values()] == [[[0, 2]]]
"""


@pytest.mark.parametrize("step", [1, -1], ids=["before", "after"])
def test_importing_before_and_after_onnx(step):
    subprocess.run([sys.executable, "-c", SHARED_PROCESS, *["tensorkiln", "onnx", "onnxruntime"][::step]], check=True)


@pytest.mark.skipif(not (FULL and TORCH_PYTHON.exists()), reason="`./dev test --full` installs torch")
@pytest.mark.parametrize("step", [1, -1], ids=["before", "after"])
def test_importing_before_and_after_torch(step):
    subprocess.run([TORCH_PYTHON, "-c", SHARED_PROCESS, *["tensorkiln", "torch", "onnx"][::step]], check=True)
