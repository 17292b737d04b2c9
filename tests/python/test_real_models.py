"""Public models, which live beside the checkout in shared/models. Without that folder these tests skip."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import tensorkiln as tk
from harness import FULL, SHARED_MODELS, kiln

pytestmark = pytest.mark.skipif(not SHARED_MODELS.exists(), reason=f"{SHARED_MODELS} is absent")

GROUPS = ["tflite-float", "tflite-int", "tflite-more", "dynamic", *(["tensorflow"] if FULL else [])]
QUANTISED_MODELS = """
    arm_ds_cnn_s_int16x8 dtln_1_dynamic_range micro_hello_world_int8 micro_mnist_lstm_int8 micro_person_detect_int8
    micro_speech_int8 mlperf_anomaly_int8 mlperf_kws_int8 mlperf_resnet8_int8 mlperf_vww_int8
    mobilenet_v1_025_128_uint8 mobilenet_v2_100_224_int8 mobilenet_v2_100_224_uint8 movenet_lightning_int8
    ssd_mobilenet_v1_coco_uint8 yamnet
""".split()


def path_of(model):
    return SHARED_MODELS / "tflite" / f"{model}.tflite"


def run_on_picture(model, picture, *flags):
    return json.loads(kiln("run", path_of(model), "--input", picture, *flags, "--json", cwd=SHARED_MODELS / "inputs"))


def run_on_array(model, array):
    session = tk.Session(tk.compile(path_of(model)))
    return next(iter(session.run([array.reshape(session.inputs[0].shape)]).values()))


def runnable_targets():
    if not SHARED_MODELS.exists() or not FULL:
        return []
    telltales = {"x86-64": "sse3", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}
    host = tk.compile(path_of("micro_hello_world_float")).summary["target"]["features"]
    return [target for target, feature in telltales.items() if feature in host]


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("flags", [["--threads", "2"], *(["--target", target] for target in runnable_targets())])
def test_cases(group, flags):
    command = [sys.executable, SHARED_MODELS.parent / "tools" / "check_models.py", "--group", group, *flags]
    result = subprocess.run([*command, "tflite/", "tf/"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("picture", "label"), [("burger_224.png", "cheeseburger"), ("cat_224.bmp", "Egyptian cat")])
@pytest.mark.parametrize(
    "model", ["mobilenet_v1_025_224_float", "mobilenet_v2_100_224_int8", "mobilenet_v2_100_224_uint8"]
)
def test_known_answers(model, picture, label):
    best = run_on_picture(model, picture, "--labels", "imagenet_labels_1001.txt")["outputs"][0]["top"][0]
    assert best["label"] == label
    assert 0 < best["score"] <= 1


def test_labels_come_from_the_metadata():
    assert (
        run_on_picture("mobilenet_v1_025_128_uint8", "burger_224.png")["outputs"][0]["top"][0]["label"]
        == "cheeseburger"
    )


def test_the_detector_finds_the_cat_at_the_lower_left():
    best = run_on_picture("ssd_mobilenet_v1_coco_uint8", "cats_and_dogs.jpg")["detections"][0]
    assert best["label"] == "cat"
    assert [best[edge] for edge in ("left", "top", "right", "bottom")] == pytest.approx([0.06, 0.67, 0.35, 1], abs=0.05)


def test_arm_s_own_answer():
    given, expected = (
        np.load(SHARED_MODELS / "inputs" / f"arm_ds_cnn_s_int16x8_{part}.npy") for part in ("input", "expected")
    )
    assert run_on_array("arm_ds_cnn_s_int16x8", given).ravel().tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(("picture", "answer"), [("person.bmp", [-113, 113]), ("no_person.bmp", [57, -57])])
def test_the_person_detector(picture, answer):
    grey = np.asarray(Image.open(SHARED_MODELS / "inputs" / picture).convert("L"))
    assert run_on_array("micro_person_detect_int8", grey.view(np.int8)).tolist() == [answer]


@pytest.mark.parametrize("model", ["mediapipe_selfie_segmentation_fp16", "mediapipe_hair_segmentation"])
def test_the_segmenters_match_the_interpreter(model):
    """On noise: a photograph's flat regions hold near ties, where the last bit decides a pool's argmax."""
    assert "matches the reference interpreter" in kiln("verify", path_of(model))


@pytest.mark.parametrize("model", QUANTISED_MODELS)
def test_weights_stay_narrow(model, tmp_path):
    tk.compile(path_of(model)).save(tmp_path / "model.so")
    assert (tmp_path / "model.so").stat().st_size <= 1.25 * path_of(model).stat().st_size + 300_000
