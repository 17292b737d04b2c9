"""What `kiln check` and `kiln compile --emit tosa` say, and the same from Python."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
import tosa_models
from harness import KILN, assert_close, kiln, litert
from tflite_builder import VALID, options, small_network
from tosa_tools import needs_tosa_tools, run_reference


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(builder, *outputs):
        Path("m.tflite").write_bytes(builder.build(*outputs))
        return "m.tflite"

    return write


def flagged(report):
    return [operator["op"] for operator in report["operators"] if not operator["tosa"]["compatible"]]


def needs(tosa):
    return tosa["profiles"], tosa["extensions"], tosa["level"]


def test_dense_relu_is_compatible(save):
    path = save(tosa_models.dense_relu())
    report = json.loads(kiln("check", path, "--tosa", "--json"))
    assert report == tk.check(path)
    assert report["compiles"] is True
    assert report["tosa"]["compatible"] is True
    assert needs(report["tosa"]) == (["PRO-FP"], [], "8K")
    becomes = set(report["operators"][0]["tosa"]["operators"])
    assert becomes & {"MATMUL", "CONV2D"}
    assert becomes & {"CLAMP", "MAXIMUM"}
    assert not becomes & {"CONST", "CONST_SHAPE"}
    text = kiln("check", path)
    assert re.search(r"FULLY_CONNECTED +1 +yes +yes +\w", text)
    assert "m.tflite is TOSA 1.0, and needs PRO-FP, at level 8K.\n" in text


def test_only_suppression_is_flagged_and_the_model_still_compiles(save):
    path = save(tosa_models.suppression())
    report = json.loads(kiln("check", path, "--json"))
    assert (report["compiles"], report["tosa"]["compatible"]) == (True, False)
    assert flagged(report) == ["NON_MAX_SUPPRESSION_V4"]
    assert [bool(operator["tosa"]["operators"]) for operator in report["operators"]] == [True, True, False, True]
    verdict = report["operators"][2]["tosa"]
    assert f"{verdict['reason']}; {verdict['remedy']}" in kiln("check", path, "--tosa", status=1)
    assert tk.check(path, outputs=[report["operators"][1]["name"]])["tosa"]["compatible"]


@pytest.mark.parametrize(
    ("flags", "kind", "missing"),
    [
        ("--tosa-profile PRO-INT --tosa-extensions EXT-DOUBLEROUND --tosa-level 8K", None, None),
        ("--tosa-profile fp --tosa-profile int", None, None),
        ("--tosa-profile PRO-FP", "profile", "PRO-INT"),
        ("--tosa-extensions int16,fft", "extension", "EXT-DOUBLEROUND"),
        ("--tosa-extensions none", "extension", "EXT-DOUBLEROUND"),
    ],
)
def test_a_device_decides_the_exit_status(save, flags, kind, missing):
    path = save(tosa_models.int8_convolution())
    tosa = json.loads(kiln("check", path, "--json", *flags.split(), status=1 if kind else 0))["tosa"]
    assert needs(tosa) == (["PRO-INT"], ["EXT-DOUBLEROUND"], "8K")
    assert {problem["kind"] for problem in tosa["problems"]} == ({kind} if kind else set())
    if kind:
        assert missing in kiln("compile", path, "--emit", "tosa", "-o", "m.tosa", *flags.split(), status=2)
        assert not Path("m.tosa").exists()


def test_a_level_is_a_device_s_limit(save, m):
    window = options("Pool2D", padding=VALID, strideH=1, strideW=1, filterHeight=1, filterWidth=9000)
    m.op("MAX_POOL_2D", [m.input(m.floats(1, 1, 9001, 1))], window)
    assert re.search(
        "for this device; it needs PRO-FP, at level none:\n.*8192", kiln("check", save(m), "--tosa", status=1)
    )
    kiln("check", "m.tflite", "--tosa-level", "none")
    assert tk.check("m.tflite", tosa_level="none")["tosa"]["compatible"]


def test_python_describes_a_device_with_lists():
    content = tosa_models.int8_convolution().build()
    assert tk.check(content, tosa_profile=["PRO-INT"], tosa_extensions=["doubleround"])["tosa"]["compatible"]
    assert not tk.check(content, tosa_extensions=[])["tosa"]["compatible"]
    with pytest.raises(tk.Error, match="tosa_level must be a name or a list of names, not 8"):
        tk.check(content, tosa_level=8)


def test_an_operator_that_does_not_import_leaves_the_others_in_the_report(save):
    report = tk.check(save(tosa_models.around("SKIP_GRAM")))
    assert [operator["tosa"]["operators"] for operator in report["operators"]] == [["EXP"], [], ["TANH"]]
    assert flagged(report) == ["SKIP_GRAM"]
    assert [[tensor.get("operator") for tensor in op["inputs"]] for op in report["operators"]] == [[None], [0], [1]]
    assert report["tosa"]["extensions"] == []


def test_what_follows_from_a_stale_shape_is_not_examined(m):
    m.op("ADD", [m.op("Mine", [m.input(m.floats(2))], shape=(3,)), m.floats(2)], options("Add"), shape=(2,))
    report = tk.check(m.build())
    assert flagged(report) == ["Mine"]
    assert report["operators"][1]["tosa"]["examined"] is False


@pytest.mark.parametrize("custom_ops", [{}, {"Mine": "mine"}])
def test_a_custom_operator_needs_the_device(custom_ops):
    report = tk.check(tosa_models.around("Mine").build(), custom_ops=custom_ops)
    assert (report["compiles"], flagged(report)) == (bool(custom_ops), ["Mine"])
    assert "needs the device's own implementation" in report["operators"][1]["tosa"]["reason"]


def test_regions_are_reported():
    report = tk.check(tosa_models.branches().build())
    becomes = {operator["op"]: operator["tosa"]["operators"] for operator in report["operators"]}
    assert ("COND_IF" in becomes["IF"], becomes["EXP"], becomes["TANH"]) == (True, ["EXP"], ["TANH"])
    assert report["tosa"]["extensions"] == ["EXT-CONTROLFLOW"]
    assert flagged(tk.check(tosa_models.branches(if_false="SKIP_GRAM").build())) == ["SKIP_GRAM"]


def test_shapes_and_costs():
    report = tk.check(small_network().build(), shapes={"image": (2, 8, 8, 3)})
    convolution, relu, _, dense, _ = report["operators"]
    assert convolution["inputs"] == [{"name": "image", "dtype": "float32", "shape": [2, 8, 8, 3], "input": 0}]
    assert convolution["outputs"] == [{"name": "conv", "dtype": "float32", "shape": [2, 8, 8, 6]}]
    assert (convolution["flops"], convolution["constant_bytes"]) == (2 * 2 * 8 * 8 * 6 * 27, 4 * (6 * 27 + 6))
    assert convolution["weights"]["shape"] == [6, 3, 3, 3]
    assert (relu["flops"], dense["flops"]) == (2 * 8 * 8 * 6, 2 * 2 * 4 * 6)
    assert report["outputs"][0]["operator"] == 4


def test_the_table_stays_short(save, m):
    x = m.input(m.floats(1, 2), "x")
    for _ in range(40):
        x = (
            m.op("CONCATENATION", [x, m.op("EXP", [x])], options("Concatenation", axis=1))
            if x < 30
            else m.op("EXP", [x])
        )
    text = kiln("check", save(m), "--shape", "x=?x2")
    assert re.search(r"and \d+ more, which --json and --html list", text)
    assert len(text.splitlines()) < 16
    assert tk.check("m.tflite", shapes={"x": ("n", 2)}, dims={"n": 3})["tosa"]["compatible"]


@needs_tosa_tools
def test_export_keeps_the_order_of_inputs_and_outputs(save, m):
    z, a = m.input(m.floats(3), "z"), m.input(m.floats(3), "a")
    difference, growth = m.op("SUB", [z, a], options("Sub"), result="y"), m.op("EXP", [a], result="b")
    path = save(m, growth, difference)
    assert re.fullmatch(
        r"m.tosa \(.*B\), which needs PRO-FP, at level 8K\n", kiln("compile", path, "--emit", "tosa", "-o", "m.tosa")
    )
    assert_close(run_reference("m.tosa", m.feeds), litert(m.build(), m.feeds))
    assert tk.export_tosa(path, Path("p.tosa")) == tk.check(path)["tosa"]
    assert Path("p.tosa").read_bytes() == Path("m.tosa").read_bytes()


def test_a_tosa_file_is_judged_as_it_is(save):
    exported = tk.export_tosa(save(tosa_models.int8_convolution("int16")), "m.tosa")
    report = tk.check("m.tosa")
    assert needs(report["tosa"]) == needs(exported)
    assert "EXT-INT16" in exported["extensions"]
    assert all(operator["tosa"]["operators"] == [operator["op"]] for operator in report["operators"])
    assert "CONV2D" in flagged(tk.check("m.tosa", tosa_extensions="doubleround"))
    assert "xi48>" in kiln("compile", "m.tosa", "--emit", "tosa")


def test_each_signature_is_judged(save):
    m = tosa_models.two_signatures("EXP", "SKIP_GRAM")
    kiln("check", save(m), "--tosa")
    report = tk.check("m.tflite", signature="*")
    assert (report["operators"][0]["tosa"]["operators"], flagged(report)) == (["EXP"], ["SKIP_GRAM"])
    assert "one entry, not 2" in kiln("compile", "m.tflite", "--emit", "tosa", "--signature", "*", status=2)


def test_any_name_is_valid_in_mlir(save):
    path = save(tosa_models.dense_relu((tosa_models.HOSTILE, "</script><b>")))
    kiln("compile", path, "--emit", "tosa", "-o", "m.mlir")
    assert kiln("compile", path, "--emit", "tosa") == Path("m.mlir").read_text()
    assert '"</script><b>"' in subprocess.check_output(["mlir-opt-22", "m.mlir"], text=True)


def test_a_model_without_kernels_still_exports(save, m):
    window = options("Pool2D", padding=VALID, strideH=1, strideW=1, filterHeight=2, filterWidth=2)
    m.op("MAX_POOL_2D", [m.input(m.floats(1, 4, 4, 1).astype(np.float16))], window, dtype="float16")
    kiln("check", save(m), status=1)
    kiln("check", "m.tflite", "--tosa")
    assert '"tosa.max_pool2d"' in kiln("compile", "m.tflite", "--emit", "tosa")


def test_export_warns(save, m):
    def warnings(builder):
        command = [KILN, "compile", save(builder), "--emit", "tosa", "-o", "m.tosa"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert warnings(tosa_models.int8_convolution()) == ""
    m.op(
        "ARG_MAX", [m.input(m.floats(2, 5)), np.int32(1)], options("ArgMax", outputType=4), dtype="int64", result="best"
    )
    assert "kiln: warning: m.tflite: the output 'best' is int32, not int64" in warnings(m)
    assert re.search(r"node 1 \(QUANTIZE .*\): inexact by up to 1 step: \w", warnings(tosa_models.inexact()))
    report = tk.check("m.tflite")
    assert report["operators"][1]["tosa"]["inexact"]["steps"] == report["tosa"]["inexact"][0]["steps"] == 1


def test_a_refusal_gives_every_reason_and_leaves_the_old_file(save):
    m = tosa_models.suppression()
    path = save(m, m.op("Mine", [len(m.graph.tensors) - 1], shape=(5, 4)))
    Path("m.tosa").write_text("old")
    message = kiln("compile", path, "--emit", "tosa", "-o", "m.tosa", status=2)
    assert re.match(
        r"kiln: m.tflite: it is not TOSA 1.0:\n  node 2 \(NON_MAX.*\n  node 4 \(Mine.*device's own", message
    )
    with pytest.raises(tk.UnsupportedError, match="NON_MAX_SUPPRESSION_V4"):
        tk.export_tosa(path, "m.tosa")
    assert sorted(file.name for file in Path().iterdir()) == ["m.tflite", "m.tosa"]
    assert Path("m.tosa").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check junk --tosa --html r.html", "junk: this is not a"),
        ("compile junk --emit tosa -o m.tosa", "junk: this is not a"),
        ("check m.tflite --tosa-profile MI", "PRO-INT"),
        ("check m.tflite --tosa-extensions int17", "EXT-INT16"),
        ("check m.tflite --tosa-level 4K", "8K"),
        ("check m.tflite --html m.tflite", "would replace the model"),
        ("check m.tflite --html absent/r.html", "absent/r.html"),
        ("compile m.tflite --emit tosa -o m.so", "must end in .tosa"),
        ("compile m.tflite --tosa-profile int", "add --emit tosa"),
    ],
)
def test_bad_usage(save, command, message):
    save(tosa_models.dense_relu())
    Path("junk").write_text("no model")
    assert message in kiln(*command.split(), status=2)
    assert sorted(file.name for file in Path().iterdir()) == ["junk", "m.tflite"]
