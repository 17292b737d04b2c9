"""The zoo's networks, and the table that `kiln bench` makes of several models."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL, kiln

# Trained values only, as torchvision publishes them. Inception v3's 27,161,264 include the 3,326,696 of its auxiliary
# classifier. MobileNet's are the trainable ones of keras.applications.
PARAMETERS = {
    "resnet-18": 11_689_512,
    "resnet-34": 21_797_672,
    "resnet-50": 25_557_032,
    "resnet-101": 44_549_160,
    "resnet-152": 60_192_808,
    "vgg-11": 132_863_336,
    "vgg-13": 133_047_848,
    "vgg-16": 138_357_544,
    "vgg-19": 143_667_240,
    "densenet-121": 7_978_856,
    "densenet-161": 28_681_000,
    "densenet-169": 14_149_480,
    "densenet-201": 20_013_928,
    "squeezenet_v1.0": 1_248_424,
    "squeezenet_v1.1": 1_235_496,
    "mobilenet": 4_231_976,
    "mobilenet_v2": 3_504_872,
    "inception_v3": 27_161_264 - 3_326_696,
}
DTYPES = ["float32", "float16", "int8"]
SMALL = "zoo:squeezenet_v1.1"


def logits(name, dtype, batch=2):
    """As real numbers, for pictures of patches that differ from one to the next."""
    session = tk.Session(tk.compile(f"zoo:{name}", dtype=dtype, batch=batch))
    (port,), (result,) = session.inputs, session.outputs
    assert (port.dtype, result.dtype, result.shape) == (dtype, dtype, (batch, 1000))
    patches = np.random.default_rng(0).integers(-128, 128, (batch, 38, 38, 3))
    pixels = patches.repeat(8, 1).repeat(8, 2)[:, : port.shape[1], : port.shape[2]]
    (stored,) = session.run([(pixels if port.scale else pixels / 128).astype(dtype)]).values()
    return (stored.astype(np.float64) - result.zero_point) * (result.scale or 1)


@pytest.mark.parametrize("name", PARAMETERS)
def test_published_parameter_count(name):
    summary = json.loads(kiln("inspect", f"zoo:{name}", "--dtype", "int8", "--json"))
    assert summary["parameters"] == PARAMETERS[name]
    # Nearly all of them are weights of one byte, so the network really holds them.
    assert 0.95 < summary["weight_bytes"] / PARAMETERS[name] < 1.25


@pytest.mark.parametrize("name", PARAMETERS if FULL else ["squeezenet_v1.1"])
def test_all_types_hold_one_network_whose_outputs_depend_on_its_input(name):
    exact, half, quantized = (logits(name, dtype) for dtype in DTYPES)
    assert 0.1 < exact.std() < 3
    assert np.abs(exact[0] - exact[1]).max() > 0.02
    assert np.abs(half - exact).max() < 0.01 * np.abs(exact).max()
    assert np.corrcoef(quantized.ravel(), exact.ravel())[0, 1] > 0.9
    np.testing.assert_allclose(logits(name, "float32", batch=1), exact[:1], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "dtype"),
    list(zip(PARAMETERS, itertools.cycle(DTYPES))) if FULL else [("squeezenet_v1.1", "int8")],
)
def test_verifies(name, dtype):
    report = json.loads(kiln("verify", f"zoo:{name}", "--dtype", dtype, "--json"))
    assert report["matches"]
    # Along a plain chain of float16 layers, each result is rounded and widened again before it is stored.
    is_float16_chain = dtype == "float16" and name.startswith("vgg")
    assert report["layers_compared"] > (0 if is_float16_chain else 5)


def test_the_other_verbs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "compiles" in kiln("check", SMALL)
    kiln("compile", SMALL)
    np.save("image.npy", np.ones((1, 224, 224, 3), np.float32))
    assert kiln("run", SMALL, "--input", "image.npy") == kiln("run", "squeezenet_v1.1.so", "--input", "image.npy")


def test_several_models_make_one_table(network):
    kiln("compile", "model.tflite")
    Path("model.so").rename('a,"b".so')
    models = ["model.tflite", 'a,"b".so']
    header, *rows = kiln("bench", *models, "--runs", 5).splitlines()
    assert header.split() == ["model", "mean", "deviation", "p50", "p99", "runs"]
    assert [row.split()[0] for row in rows] == models

    rows = list(csv.DictReader(kiln("bench", *models, "--runs", 5, "--csv").splitlines()))
    assert [(row["model"], row["runs"]) for row in rows] == [(model, "5") for model in models]
    assert all(0 < float(row["p50_ms"]) <= float(row["p99_ms"]) for row in rows)
    reports = json.loads(kiln("bench", *models, "--runs", 1, "--json"))
    assert [(report["model"], report["deviation_ms"]) for report in reports] == [(model, 0) for model in models]
    assert len(kiln("bench", models[1], "--runs", 1, "--csv").splitlines()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["zoo:resnet50"], "no network 'resnet50'; choose from " + ", ".join(PARAMETERS)),
        ([SMALL, "zoo:"], "no network ''"),
        ([SMALL, "--batch", 0], "batch size cannot be 0"),
        ([SMALL, "--dtype", "int4"], "choose from 'float32', 'float16', 'int8'"),
        ([SMALL, "--shape", "1x8x8x3"], "use --batch"),
        (["model.tflite", "--batch", 2], "apply only to the zoo"),
    ],
)
def test_bad_usage(network, arguments, message):
    assert message in kiln("bench", *arguments, status=2)
