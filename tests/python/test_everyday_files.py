"""Labels, arrays, pictures, shapes and paths as people have them give the same results as clean ones."""

import json
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import tensorkiln as tk
from harness import assert_close, kiln, litert
from tflite_builder import ModelBuilder

NAMES = ["ant", "bee, bumble bee", "chat tigré", "dog's dinner"]
RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (5, 7, 3), np.uint8)
GREY, ALPHA = RANDOM.integers(0, 256, (2, 5, 7), np.uint8)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(shape, dtype, *arguments, status=0):
    """What `kiln run` prints for a model that returns its input."""
    m = ModelBuilder()
    Path("echo.tflite").write_bytes(m.build(m.input(np.zeros(shape, dtype))))
    return kiln("run", "echo.tflite", *arguments, status=status)


def received(shape, dtype, name):
    echo(shape, dtype, "--input", name, "-o", "ECHO.NPY")
    return np.load("ECHO.NPY")


def classify(content, classes=4, status=0):
    Path("labels.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    np.save("scores.npy", -np.arange(classes, dtype=np.float32)[None])
    return echo((1, classes), "float32", "-i", "scores.npy", "--labels", "labels.txt", status=status)


def labels_shown(content, classes=4):
    return [line.split(maxsplit=1)[1] for line in classify(content, classes).splitlines()[1:]]


def lines(form, first=0, end="\n"):
    return "".join(form.format(i=i, name=name) + end for i, name in enumerate(NAMES, first))


LABEL_FILES = {
    "UTF-8 mark": lines("{name}", end="\r\n").encode("utf-8-sig"),
    "UTF-16 little": ("\ufeff" + lines("{i} {name}", end="\r\n")).encode("utf-16-le"),
    "UTF-16 big": ("\ufeff" + lines("{name}")).encode("utf-16-be"),
    "carriage returns": lines("{name}", end="\r"),
    "blank lines": "\n \n" + lines("  {name}\t", end="\n\n"),
    "colons": lines("{i}:{name}"),
    "dots, from 1": lines("{i}. {name}", 1),
    "zeros in front": lines("{i:03} - {name}"),
    "out of order": "\n".join(reversed(lines("{i}\t{name}").splitlines())),
    "numbered background": "0:background\n" + lines("{i}:{name}", 1),
    "synsets": lines("n0144076{i} {name}"),
    "numbered synsets": lines("{i} n0144076{i} {name}"),
    "quoted": lines('"{name}"'),
    "CSV": "index,mid,display_name\n" + lines('{i},/m/0{i}x,"{name}"'),
    "spreadsheet": 'Our classes\n"Name";"Id";"Note";\n;;;\n' + lines('"{name}";"{i}";"seen";'),
    "comment": "# as trained\n" + lines("{i} {name}"),
    "semicolons": "id;label\n" + lines("{i};{name}", 1),
    "Python": "{" + ",\n ".join(f"{i}: {name!r}" for i, name in enumerate(NAMES)) + "}\n",
    "JSON list": json.dumps(NAMES, indent=2),
    "JSON by name": json.dumps({name: i for i, name in enumerate(NAMES)}),
    "Keras": json.dumps({i: [f"n0144076{i}", name] for i, name in enumerate(NAMES)}).encode("utf-16"),
    "Hugging Face": json.dumps({"model_type": "vit", "id2label": dict(enumerate(NAMES))}),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels(form):
    assert labels_shown(LABEL_FILES[form]) == NAMES


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 ant\n2 cat\n", ["ant", "class 1", "cat", "class 3"]),
        ("1 bee\n3 dog\n", ["class 0", "bee", "class 2", "dog"]),
        ("ant\n\ncat\ndog\n\n", ["ant", "class 1", "cat", "dog"]),
        ("5 euros\n10 euros\n20 euros\n50 euros\n", ["5 euros", "10 euros", "20 euros", "50 euros"]),
        ("3\n2\n1\n0\n", ["3", "2", "1", "0"]),
        ('[PAD]\n"\n{\n#\n', ["[PAD]", '"', "{", "#"]),
        ("none\n1 finger\n2 fingers\n3 fingers\n", ["none", "1 finger", "2 fingers", "3 fingers"]),
    ],
)
def test_the_number_of_classes_decides_how_labels_are_read(content, expected):
    assert labels_shown(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\r\n", "it has no labels"),
        ("0 yes\n1 no\n", "it has 2 labels, but no output"),
        ("id,name\n0,ant\n1,bee\n2,cat\n", "it has 3 labels, but no output"),
        ("n,en,fr\n0,ant,fourmi\n1,bee,abeille\n", "its heading 'n,en,fr' does not say which column has the labels"),
        ("0 ant\n9 bee\n", "it has 2 labels, but no output"),
        (lines("{name}").encode("utf-16-le"), "this is not UTF-8 text"),
        ('["ant", "bee"', "it starts as JSON but is not valid"),
        ('{"0": "ant", "one": "bee"}', "its JSON's entry 'one' does not pair a label with a class"),
        ("[" * 10**5 + "]" * 10**5, "its JSON holds a label that is of type array"),
        ("item {\n  id: 1\n  name: 'ant'\n}\n", "this is a label map of TensorFlow's"),
    ],
    ids=range(10),
)
def test_labels_that_will_not_do(content, message):
    assert f"labels.txt: {message}" in classify(content, status=2)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("stored", "wanted"), [(">f8", "float32"), (">i2", "int16"), ("<i8", "uint8")])
def test_npy(version, stored, wanted):
    with Path("X.NPY").open("wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(RGB.astype(stored)), version)
    assert_close([received(RGB.shape, wanted, "X.NPY")], [RGB.astype(wanted)], tolerance=0)


def test_integers_that_do_not_fit_are_not_narrowed():
    np.save("x.npy", np.array([0, 256]))
    assert "must be uint8[2], not int64[2]" in echo((2,), "uint8", "-i", "x.npy", status=2)


def test_npz_with_zip64_records(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with Path("X.NPZ").open("wb") as file:
        np.savez_compressed(file, image=np.asfortranarray(RGB))
    assert b"PK\6\6" in Path("X.NPZ").read_bytes()
    np.testing.assert_array_equal(received(RGB.shape, "uint8", "X.NPZ"), RGB)


def png(width, height, depth, kind, rows):
    """Pillow writes no colour of 16 bits."""
    header = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


PICTURES = {
    "grey.png": Image.fromarray(GREY),
    "grey.pgm": Image.fromarray(GREY),
    "grey and alpha.png": Image.fromarray(np.dstack([GREY, ALPHA])),
    "one bit.png": Image.fromarray(GREY > 127),
    "palette.png": Image.fromarray(RGB).quantize(13),
    "palette.gif": Image.fromarray(RGB).quantize(13),
    "palette.bmp": Image.fromarray(RGB).quantize(13),
    "colour.ppm": Image.fromarray(RGB),
    "ALPHA.PNG": Image.fromarray(np.dstack([RGB, ALPHA])),
    "alpha.bmp": Image.fromarray(np.dstack([RGB, ALPHA])),
    "progressive.JPG": Image.fromarray(RGB),
    "print.jpeg": Image.fromarray(RGB).convert("CMYK"),
}


@pytest.mark.parametrize("name", PICTURES)
def test_pictures_are_what_pillow_sees(name):
    PICTURES[name].save(name, quality=100, subsampling=0, progressive=True)
    for mode, channels in {"RGB": 3, "L": 1}.items():
        expected = np.atleast_3d(Image.open(name).convert(mode)).astype(int)
        is_exact = mode == "RGB" and Image.open(name).format != "JPEG"
        assert np.abs(received((5, 7, channels), "uint8", name) - expected).max() <= (0 if is_exact else 2)


def test_deep_pictures():
    deep = (RGB.astype(np.uint16) * 257).astype(">u2")
    ten_bits = np.round(RGB / 255 * 1023).astype(">u2")
    for content, expected in {
        png(7, 5, 16, 2, deep): RGB,
        png(7, 5, 16, 0, deep[..., 0]): RGB[..., [0, 0, 0]],
        b"P5 7 5 65535\n" + deep[..., 0].tobytes(): RGB[..., [0, 0, 0]],
        b"P6\n# a scanner\n7 5\n1023\n" + ten_bits.tobytes(): RGB,
    }.items():
        Path("picture").write_bytes(content)
        np.testing.assert_array_equal(received(RGB.shape, "uint8", "picture"), expected)


def test_a_png_is_turned_upright_too():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RGB).save("turned.png", exif=exif)
    expected = ImageOps.exif_transpose(Image.open("turned.png"))
    np.testing.assert_array_equal(received((7, 5, 3), "uint8", "turned.png"), expected)


@pytest.mark.parametrize("name", ["cut.jpg", "cut.bmp", "cut.ppm"])
def test_half_a_picture_is_refused(name):
    Image.effect_noise((64, 64), 50).convert("RGB").save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:1500])
    assert f"{name}: cannot decode the picture" in echo(RGB.shape, "uint8", "-i", name, status=2)


@pytest.mark.parametrize("content", [png(20000, 20000, 1, 0, []), b"P5 20000 20000 255\n"], ids=["png", "pgm"])
def test_the_limit_on_pixels(content):
    Path("huge").write_bytes(content)
    assert "huge: the picture has 20000x20000 pixels, and the limit" in echo(RGB.shape, "uint8", "-i", "huge", status=2)


@pytest.mark.parametrize(
    "text",
    ["2x5x7x3", "2X5X7X3", "2,5,7,3", "[2, 5, 7, 3]", "(2, 5, 7, 3,)", "2 x 5 x 7 x 3", "2\u00d75\u00d77\u00d73"],
)
def test_shapes_in_the_command_and_in_python(network, text):
    summary = json.loads(kiln("inspect", "model.tflite", "--shape", f"image={text}", "--json"))
    assert summary["inputs"][0]["shape"] == [2, 5, 7, 3]
    assert tk.compile("model.tflite", shapes={"image": text}).inputs[0].shape == (2, 5, 7, 3)


def test_shapes_as_text_may_be_open_or_wrong(network):
    assert tk.check("model.tflite", shapes={"image": "['n', 8, 8, 3]"})["inputs"][0]["shape"] == ["n", 8, 8, 3]
    with pytest.raises(tk.Error, match="the shape for 'image': 'big' is not an extent; write it as '1x224x224x3'"):
        tk.compile("model.tflite", shapes={"image": "1xbig"})


@pytest.mark.parametrize("name", ["MODEL.TFLITE", "model.onnx", "model", "mes modèles/réseau (2).tflite", "模型.pb"])
def test_names_of_models_and_libraries(network, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path("model.tflite").rename(name)
    report = json.loads(kiln("compile", name, "--json"))
    assert report["library"] == Path(name).stem + ".so"
    for language in ("c", "c++"):
        subprocess.run(["cc", "-x", language, "-Wall", "-Werror", "-fsyntax-only", report["header"]], check=True)
    Path("image.npy").rename("une entrée.NPY")
    kiln("run", report["library"], "--input", "image=une entrée.NPY", "-o", "le résultat.NPZ")
    assert_close([np.load("le résultat.NPZ")["scores"]], litert(network.build(), network.feeds))


def test_a_model_in_text_from_windows():
    text = 'node {\n name: "x" op: "Placeholder"\n attr { key: "dtype" value { type: DT_FLOAT } }\n'
    text += ' attr { key: "shape" value { shape { dim { size: 2 } } } }\n}\nnode { name: "y" op: "Neg" input: "x" }\n'
    session = tk.Session(tk.compile(text.replace("\n", "\r\n").encode("utf-8-sig")))
    assert session.run([np.float32([1, -2])])["y"].tolist() == [-1, 2]
