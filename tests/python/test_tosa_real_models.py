"""The public models as TOSA. Without shared/models these tests skip."""

import json
import re
import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tensorkiln as tk
from harness import FULL, SHARED_MODELS
from tosa_export import assert_exports_alike, assert_within, export
from tosa_tools import ToolError, convert_tflite, needs_tosa_tools, run_reference

pytestmark = [needs_tosa_tools, pytest.mark.skipif(not SHARED_MODELS.exists(), reason=f"{SHARED_MODELS} is absent")]

QUICK = ["arm_ds_cnn_s_int16x8", "micro_speech_int8", "mlperf_resnet8_float", "mobilenet_v1_025_128_uint8"]


def cases():
    everything = json.loads((SHARED_MODELS / "cases.json").read_text()) if SHARED_MODELS.exists() else []
    chosen = [case for case in everything if case["group"] in ("tflite-float", "tflite-int")]
    named = {case["file"].removeprefix("tflite/").removesuffix(".tflite"): case for case in chosen}
    return [pytest.param(case, id=name) for name, case in named.items() if FULL or name in QUICK]


def noise(spec):
    low, high = spec["range"]
    return (low + np.random.default_rng(0).random(spec["shape"]) * (high - low)).astype(spec["dtype"])


def invoked(path, feeds):
    kernels = OpResolverType.BUILTIN_REF
    model = Interpreter(str(path), experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=True)
    model.allocate_tensors()
    for detail, feed in zip(model.get_input_details(), feeds, strict=True):
        model.set_tensor(detail["index"], feed)
    model.invoke()
    return model


def assert_each_is_alike(path, model, indices):
    """Each of these operators alone, on the operands that it had in LiteRT."""
    names = {detail["index"]: detail["name"] for detail in model.get_tensor_details()}
    operators = model._get_ops_details()
    computed = {detail["index"] for detail in model.get_input_details()}
    computed |= {tensor for operator in operators for tensor in operator["outputs"]}
    for operator in (operators[index] for index in indices):
        inputs = list(dict.fromkeys(tensor for tensor in operator["inputs"] if tensor in computed))
        feeds, expected = ([model.get_tensor(tensor) for tensor in each] for each in (inputs, operator["outputs"]))
        # An int64 cannot be fed to TOSA, so such an operator is judged with the one before it.
        if any(feed.dtype == "int64" for feed in feeds):
            inputs = [next(each for each in operators if inputs[0] in each["outputs"])["inputs"][0]]
            feeds = [model.get_tensor(inputs[0])]
        outputs = [names[tensor] for tensor in operator["outputs"]]
        assert_exports_alike(path, feeds, expected, inputs=[names[tensor] for tensor in inputs], outputs=outputs)


@pytest.mark.parametrize("case", cases())
def test_the_reference_model_gives_our_answers(case):
    path, feeds = SHARED_MODELS / case["file"], [noise(spec) for spec in case["inputs"].values()]
    content, verdict = export(path)
    got = run_reference(content, feeds)
    model = invoked(path, feeds)
    if not verdict["inexact"]:
        assert_within(got, [model.get_tensor(detail["index"]) for detail in model.get_output_details()], 1e-4, steps=0)
    assert_within(got, list(tk.Session(tk.compile(content)).run(feeds).values()), 1e-4, steps=0)
    # An arg-max magnifies one step, so what follows it cannot be judged as a whole.
    operators = [operator["op_name"] for operator in model._get_ops_details()]
    inexact = [each["index"] for each in verdict["inexact"]]
    assert_each_is_alike(path, model, range(len(operators)) if "ARG_MAX" in operators else inexact)


def is_valid_by_arm(path):
    """Whether Arm's converter leaves nothing but TOSA, of a kind that MLIR accepts for level 8K."""
    try:
        text = convert_tflite(path)
    except ToolError:
        return False
    extensions = "int16,int4,bf16,fft,variable,controlflow,doubleround,inexactround,dynamic"
    target = f"--tosa-attach-target=specification_version=1.0 profiles=pro_int,pro_fp extensions={extensions} level=8k"
    command = ["mlir-opt-22", target, "--tosa-validate=strict-op-spec-alignment", "-o", "/dev/null"]
    is_whole = not re.search(r"= \"?(tfl|tf)\.", text)
    return is_whole and subprocess.run(command, input=text, text=True, capture_output=True).returncode == 0


@pytest.mark.skipif(not FULL, reason="Arm's converter takes seconds for each model")
@pytest.mark.parametrize("path", sorted(SHARED_MODELS.glob("tflite/*.tflite")), ids=lambda path: path.stem)
def test_verdicts_beside_arm_s_converter(path):
    """We may only be stricter about a custom operator, which the converter passes on as tosa.custom."""
    report = tk.check(path)
    if report["tosa"]["compatible"]:
        content, _ = export(path)
        session = tk.Session(tk.compile(path))
        assert len(run_reference(content, [np.ones(port.shape, port.dtype) for port in session.inputs])) == len(
            session.outputs
        )
    else:
        reasons = [each["tosa"]["reason"] for each in report["operators"] if not each["tosa"]["compatible"]]
        assert all("the device's own implementation" in reason for reason in reasons) or not is_valid_by_arm(path)


def test_a_blocked_operator_s_parts_add_no_needs():
    verdict = tk.check(SHARED_MODELS / "tflite" / "ssd_mobilenet_v1_coco_uint8.tflite")["tosa"]
    assert (verdict["profiles"], [problem["kind"] for problem in verdict["problems"]]) == (["PRO-INT"], ["custom"])
