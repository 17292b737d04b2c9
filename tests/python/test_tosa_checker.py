"""The drop-in for Arm's tosa_checker."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tensorkiln as tk
import tosa_models
from harness import ROOT
from tensorkiln.compat.tosa_checker import TOSAChecker
from tflite_builder import options, small_network


@pytest.fixture
def checker_of(tmp_path):
    def make(builder):
        (tmp_path / "m.tflite").write_bytes(builder.build())
        checker = TOSAChecker(model_path=str(tmp_path / "m.tflite"))
        (tmp_path / "m.tflite").unlink()
        return checker

    return make


def verdicts(checker):
    return [(op.name, op.is_tosa_compatible) for op in checker._get_tosa_compatibility_for_ops()]


@pytest.mark.parametrize("content", [None, b"", b"junk", small_network().build()[:700]])
def test_a_bad_file_is_a_runtime_error(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.tflite").write_bytes(content)
    with pytest.raises(RuntimeError, match=r"bad\.tflite: ") as failure:
        TOSAChecker(str(tmp_path / "bad.tflite"))
    assert isinstance(failure.value, tk.Error)


def test_dense_relu(checker_of):
    checker = checker_of(tosa_models.dense_relu())
    assert checker.is_tosa_compatible() is True
    assert verdicts(checker) == [("tfl.pseudo_const", True), ("tfl.no_value", True), ("tfl.fully_connected", True)]
    dense = checker._get_tosa_compatibility_for_ops()[-1]
    assert isinstance(dense, TOSAChecker._Operator)
    assert (dense.location, dense.attributes["fused_activation_function"]) == ('loc("dense")', '"RELU"')
    with pytest.raises(AttributeError):
        dense.name = "other"
    used = {op.name: op for op in checker._get_used_tosa_ops()}
    assert "tosa.const" in used
    assert used["tosa.clamp"].attributes["min_val"] == "0.0 : f32"
    assert used["tosa.clamp"].location == 'loc("dense")'


def test_only_suppression_is_flagged(checker_of):
    checker = checker_of(tosa_models.suppression())
    assert checker.is_tosa_compatible() is False
    assert [name for name, is_compatible in verdicts(checker) if not is_compatible] == ["tfl.non_max_suppression_v4"]
    assert {"tosa.sigmoid", "tosa.gather"} <= {op.name for op in checker._get_used_tosa_ops()}


def test_custom_operators_count_as_compatible(checker_of):
    checker = checker_of(tosa_models.around("Mine"))
    assert checker.is_tosa_compatible()
    assert verdicts(checker) == [("tfl.exp", True), ("tfl.custom", True), ("tfl.tanh", True)]
    assert checker._get_tosa_compatibility_for_ops()[1].attributes["custom_code"] == '"Mine"'


def test_names_do_not_confuse_operators(checker_of):
    name = tosa_models.HOSTILE + ' é\n loc("x") {'
    checker = checker_of(tosa_models.around("SKIP_GRAM", [name] * 3))
    assert verdicts(checker) == [("tfl.exp", True), ("tfl.skip_gram", False), ("tfl.tanh", True)]


def test_regions(checker_of):
    checker = checker_of(tosa_models.branches(if_false="SKIP_GRAM"))
    assert verdicts(checker) == [("tfl.if", True), ("tfl.exp", True), ("tfl.skip_gram", False)]
    locations = {op.name: op.location for op in checker._get_used_tosa_ops()}
    assert (locations["tosa.cond_if"], locations["tosa.exp"]) == ('loc("chosen")', 'loc("exp")')


def test_every_signature_counts(checker_of):
    assert verdicts(checker_of(tosa_models.two_signatures("EXP", "SKIP_GRAM"))) == [
        ("tfl.exp", True),
        ("tfl.skip_gram", False),
    ]


def test_large_constants_are_elided_on_request(checker_of):
    m = tosa_models.dense_relu()
    checker = checker_of(m)
    weights = bytes(m.model.buffers[1].data).hex().upper()
    assert weights in checker._get_mlir_model_representation()
    for method in (
        "mlir_model_representation",
        "mlir_tosa_model_representation",
        "tosa_compatibility_for_ops",
        "used_tosa_ops",
    ):
        get = getattr(checker, f"_get_{method}")
        assert "__elided__" in str(get(elide_large_elements_attrs=True))
        assert "__elided__" not in str(get())


def test_mlir_reads_both_texts(checker_of, m):
    mask = np.array([[True, False, True], [False, False, True]])
    x = m.op(
        "LEAKY_RELU", [m.input(m.floats(2, 3), tosa_models.HOSTILE)], options("LeakyRelu", alpha=0.5), shape=(2, 3)
    )
    m.op("SELECT", [mask, x, m.floats(2, 3)], shape=(2, 3))
    for builder in (m, tosa_models.int8_convolution(), tosa_models.suppression()):
        checker = checker_of(builder)
        texts = checker._get_mlir_model_representation(), checker._get_mlir_tosa_model_representation()
        command = ["mlir-opt-22", "--allow-unregistered-dialect", "--split-input-file"]
        read = subprocess.check_output(command, input="// -----\n".join(texts), text=True)
        assert read.count("func.func @main") == 2


def test_the_separate_package_installs(tmp_path):
    source = shutil.copytree(ROOT / "python" / "tosa-checker", tmp_path / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", tmp_path / "site", source], check=True
    )
    (tmp_path / "m.tflite").write_bytes(tosa_models.dense_relu().build())
    program = """
import importlib.metadata, tosa_checker
assert importlib.metadata.version("tosa-checker") == tosa_checker.__version__
print(tosa_checker.__tensorflow_version__, tosa_checker.TOSAChecker("m.tflite").is_tosa_compatible())
"""
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}
    )
    assert printed == b"v2.13.0 True\n"
