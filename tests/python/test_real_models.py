"""Public models, which live beside the checkout in shared/models. Without that folder these tests skip."""

import json
import subprocess
import sys

import pytest

import tensorkiln as tk
from harness import FULL, SHARED_MODELS, kiln

pytestmark = pytest.mark.skipif(not SHARED_MODELS.exists(), reason=f"{SHARED_MODELS} is absent")

GROUPS = ["tflite-float"]


def runnable_targets():
    if not SHARED_MODELS.exists() or not FULL:
        return []
    model = SHARED_MODELS / "tflite" / "micro_hello_world_float.tflite"
    telltales = {"x86-64": "sse3", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}
    host = tk.compile(model).summary["target"]["features"]
    return [target for target, feature in telltales.items() if feature in host]


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("flags", [["--threads", "2"], *(["--target", target] for target in runnable_targets())])
def test_cases(group, flags):
    command = [sys.executable, SHARED_MODELS.parent / "tools" / "check_models.py", "--group", group, *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("picture", "label"), [("burger_224.png", "cheeseburger"), ("cat_224.bmp", "Egyptian cat")])
@pytest.mark.parametrize("model", ["mobilenet_v1_025_224_float"])
def test_known_answers(model, picture, label):
    files = ["--input", f"inputs/{picture}", "--labels", "inputs/imagenet_labels_1001.txt"]
    report = json.loads(kiln("run", f"tflite/{model}.tflite", *files, "--json", cwd=SHARED_MODELS))
    assert report["outputs"][0]["top"][0]["label"] == label
