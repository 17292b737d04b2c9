"""A detector's boxes, as `kiln run` prints and draws them, and as examples/detector streams them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import ROOT, kiln
from tflite_builder import ModelBuilder, options

OPERATOR_ORDER = ("boxes", "classes", "scores", "count")
TENSORFLOW_2_ORDER = ("scores", "boxes", "count", "classes")
BOXES = [[0.25, 0.125, 0.75, 0.5], [0.5, 0.625, 1.5, 0.875], [0, 0, 1, 1]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.txt").write_text("ant\nbee\ncat\n")
    Image.new("RGB", (320, 200), (153, 204, 255)).save("sky.png")


def write_detector(order=OPERATOR_ORDER, dtype="uint8", boxes=BOXES):
    """Its three slots score the picture's red, green and blue from 0 to 1. The third is not valid."""
    m = ModelBuilder()
    low, high = (-1, 1) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    image = m.op("CAST", [m.input(np.zeros((1, 4, 6, 3), dtype))])
    means = m.op("SUB", [m.op("MEAN", [image, [1, 2]], options("Reducer")), np.float32(low)])
    outputs = {"scores": m.op("DIV", [means, np.float32(high - low)])}
    for name, values in {"boxes": [boxes], "classes": [[2, 0, 1]], "count": [2]}.items():
        outputs[name] = m.constant(np.float32(values))
    Path("detector.tflite").write_bytes(m.build(*(outputs[name] for name in order)))


def detect(*flags, **keywords):
    return kiln("run", "detector.tflite", "--input", "sky.png", *flags, **keywords)


@pytest.mark.parametrize("order", [OPERATOR_ORDER, TENSORFLOW_2_ORDER, ("boxes", "scores", "classes", "count")])
def test_boxes_are_printed_best_first(order):
    write_detector(order)
    assert [line.split() for line in detect("--labels", "labels.txt").splitlines()] == [
        ["score", "label", "left", "top", "right", "bottom"],
        ["0.8000", "ant", "0.625", "0.500", "0.875", "1.500"],
        ["0.6000", "cat", "0.125", "0.250", "0.500", "0.750"],
    ]


def test_threshold_and_labels():
    write_detector()
    found = json.loads(detect("--threshold", 0.7, "--json"))["detections"]
    assert found == [
        {"index": 0, "score": pytest.approx(0.8), "left": 0.625, "top": 0.5, "right": 0.875, "bottom": 1.5}
    ]
    assert detect("--threshold", 0.9) == "no box scores 0.9 or more; try a lower --threshold\n"
    Path("labels.txt").write_text("???\nant\n")
    assert [line[8:15] for line in detect("--labels", "labels.txt").splitlines()[1:]] == ["ant    ", "class 2"]


def test_boxes_are_drawn_at_the_picture_s_own_size():
    write_detector()
    detect("--draw", "boxes.png")
    drawn = np.asarray(Image.open("boxes.png"))
    changed = (drawn != np.asarray(Image.open("sky.png"))).any(axis=-1)
    assert np.flatnonzero(changed[120]).tolist() == [40, 41, 158, 159, 200, 201, 278, 279]
    assert np.flatnonzero(changed[:, 150]).tolist() == [50, 51, 148, 149]
    assert np.flatnonzero(changed[:, 275]).tolist() == [100, 101, 198, 199]
    assert (drawn[38:50, 40:100] == 0).all(axis=-1).sum() > 50, "the caption is missing"


def test_wild_boxes_and_labels_stay_inside_the_picture():
    write_detector(boxes=[[np.nan, -np.inf, 1e30, np.inf], [0.9, 0.9, 0.1, 0.1], [0, 0, 0, 0]])
    Path("labels.txt").write_text("é" * 500 + "\nbee\n\x01\n")
    Image.new("L", (3, 2), 255).save("sky.png")
    detect("--draw", "boxes.png", "--labels", "labels.txt")
    assert Image.open("boxes.png").size == (3, 2)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    program = tmp_path_factory.mktemp("example") / "detector"
    flags = ["-std=c++17", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    subprocess.run(["g++", *flags, ROOT / "examples" / "detector" / "main.cpp", "-ldl", "-o", program], check=True)
    return program


@pytest.mark.parametrize(
    ("order", "dtype"), [(OPERATOR_ORDER, "uint8"), (OPERATOR_ORDER, "int8"), (TENSORFLOW_2_ORDER, "float32")]
)
def test_the_example_follows_a_stream(example, order, dtype):
    write_detector(order, dtype)
    kiln("compile", "detector.tflite")
    frames = b"".join(bytes(colour) * 24 for colour in [(255, 0, 0), (0, 0, 255), (102, 204, 0)])
    printed = subprocess.check_output([example, "./detector.so", "0.3", "labels.txt"], input=frames)
    assert printed.decode().splitlines() == [
        "0 1.00 0.125 0.250 0.500 0.750 cat",
        "2 0.40 0.125 0.250 0.500 0.750 cat",
        "2 0.80 0.625 0.500 0.875 1.500 ant",
    ]


@pytest.mark.parametrize(
    ("arguments", "order", "message"),
    [
        (["./detector.so"], OPERATOR_ORDER, "the last frame is cut short"),
        (["./detector.so"], OPERATOR_ORDER[:3], "the model must have 1 input and 4 outputs"),
        (["./detector.so"], OPERATOR_ORDER[::-1], "the outputs are not those of TFLite_Detection_PostProcess"),
        (["./detector.so", "high"], OPERATOR_ORDER, "the threshold must be a number, not high"),
        (["./absent.so"], OPERATOR_ORDER, "absent.so"),
    ],
)
def test_the_example_s_errors(example, arguments, order, message):
    write_detector(order)
    kiln("compile", "detector.tflite")
    result = subprocess.run([example, *arguments], input="short", capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr
