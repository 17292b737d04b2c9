"""What `kiln run` takes from a model's scales and from its TFLite metadata."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from harness import FULL, KILN, kiln
from tflite_builder import ModelBuilder

DESCRIPTION, AXIS_LABELS = 1, 2
NORMALIZATION, THRESHOLDING = 1, 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (5, 3), (255, 51, 0)).save("orange.png")


def encode(builder, item):
    """A dict is a table by slots, a list a vector of tables, and an int a byte."""
    if isinstance(item, str):
        return builder.CreateString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    if isinstance(item, list):
        tables = [encode(builder, table) for table in item]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()
    children = {slot: encode(builder, value) for slot, value in item.items() if not isinstance(value, int)}
    builder.StartObject(max(item) + 1)
    for slot, value in item.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            builder.PrependUint8Slot(slot, value, 0)
    return builder.EndObject()


def metadata(mean=(55, 1, 0), deviation=(100,)):
    steps = [{0: THRESHOLDING, 1: {0: 1}}, {0: NORMALIZATION, 1: {0: np.float32(mean), 1: np.float32(deviation)}}]
    files = [{0: "readme.txt", 2: DESCRIPTION}, {0: "colours.txt", 2: AXIS_LABELS}]
    builder = flatbuffers.Builder()
    builder.Finish(encode(builder, {3: [{2: [{4: steps}], 3: [{6: files}]}]}), b"M001")
    return bytes(builder.Output())


def archive(labels="red\ngreen\nblue\n"):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("readme.txt", "one\ntwo\nthree\n")
        files.writestr("colours.txt", labels)
    return packed.getvalue()


def write_model(dtype="float32", quantization=None, notes=None, tail=b""):
    """It gives back its one pixel."""
    m = ModelBuilder()
    pixel = m.input(np.zeros((1, 1, 1, 3), dtype), "pixel")
    if quantization:
        m.quantize(pixel, *quantization)
    if notes:
        entry = schema.MetadataT()
        entry.name, entry.buffer = "TFLITE_METADATA", m.graph.tensors[m.constant(np.frombuffer(notes, np.uint8))].buffer
        m.model.metadata = [entry]
    Path("model.tflite").write_bytes(m.build(pixel) + tail)


def output(*flags):
    return json.loads(kiln("run", "model.tflite", "-i", "orange.png", "--json", *flags))["outputs"][0]


@pytest.mark.parametrize(
    ("dtype", "quantization", "flags", "stored"),
    [
        ("uint8", (1 / 128, 128), [], [255, 51, 0]),
        ("int8", (1 / 255, -128), [], [127, -77, -128]),
        ("int8", (1.0, -128), [], [127, -77, -128]),
        ("int16", (1 / 1000, 0), [], [1000, -600, -1000]),
        ("uint8", (1 / 100, 20), ["--range", "0,1"], [120, 40, 20]),
        ("int8", (1 / 100, -3), ["--mean", "102", "--std", "51"], [127, -103, -128]),
    ],
)
def test_pictures_are_quantised_and_results_dequantised(dtype, quantization, flags, stored):
    write_model(dtype, quantization)
    result = output("-o", "out.npy", *flags)
    reals = quantization[0] * (np.array(stored) - quantization[1])
    assert result["stored"] == np.load("out.npy").ravel().tolist() == stored
    assert result["values"] == pytest.approx(reals)
    assert result["top"][0] == {"index": 0, "score": pytest.approx(reals[0])}


def test_the_text_states_the_scale():
    write_model("int8", (0.5, -128))
    printed = kiln("run", "model.tflite", "-i", "orange.png")
    assert printed == "pixel  int8[1, 1, 1, 3], as 0.5 * (stored + 128)\n  127.5 25.5 0\n"


def test_metadata_gives_the_scaling_and_the_labels():
    write_model(notes=metadata(), tail=archive())
    result = output()
    assert result["values"] == pytest.approx([2, 0.5, 0])
    assert [entry["label"] for entry in result["top"]] == ["red", "green", "blue"]
    write_model("uint8", (1 / 50, 7), metadata())
    result = output()
    assert result["stored"] == [107, 32, 7]
    assert "label" not in result["top"][0]


def test_flags_override_metadata_even_if_it_is_damaged():
    Path("labels.txt").write_text("r\ng\nb\n")
    for notes in (metadata(), metadata()[:40]):
        write_model(notes=notes, tail=archive())
        result = output("--range", "0,1", "--labels", "labels.txt")
        assert result["values"] == pytest.approx([1, 0.2, 0])
        assert result["top"][0]["label"] == "r"


@pytest.mark.parametrize(
    ("notes", "tail", "message"),
    [
        (metadata()[:40], b"", "model.tflite: its metadata is damaged; download the model again"),
        (metadata(mean=[np.nan]), b"", "model.tflite: its metadata is damaged"),
        (metadata(deviation=[0]), b"", "model.tflite: its metadata is damaged"),
        (metadata(mean=[1, 2]), b"", "--mean takes one number, or one for each of the 3 channels"),
        (metadata(), archive().replace(b"PK\3\4", b"PK??"), "model.tflite: its packed labels: the archive is damaged"),
        (metadata(), archive("x" * (2**24 + 1)), "'colours.txt' is over 16777216 bytes long"),
    ],
    ids=range(6),
)
def test_damaged_metadata(notes, tail, message):
    write_model(notes=notes, tail=tail)
    assert message in kiln("run", "model.tflite", "-i", "orange.png", status=2)


def test_flipped_bytes_never_crash_the_reader():
    random = np.random.default_rng(0)
    statuses = set()
    for _ in range(300 if FULL else 30):
        notes, tail = bytearray(metadata()), bytearray(archive())
        for part in (notes, tail):
            part[random.integers(len(part))] = random.choice([0, 1, 127, 255])
        write_model(notes=bytes(notes), tail=bytes(tail))
        statuses.add(subprocess.run([KILN, "run", "model.tflite", "-i", "orange.png"], capture_output=True).returncode)
    assert statuses == {0, 2}
