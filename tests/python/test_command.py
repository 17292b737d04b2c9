import json
import os
import re
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from harness import ROOT, assert_close, kiln, litert
from tflite_builder import ModelBuilder


def test_inspect_says_the_same_of_a_model_and_its_library(network):
    kiln("compile", "model.tflite", "--target", "aarch64")
    summary = json.loads(kiln("inspect", "model.so", "--json"))
    assert summary == json.loads(kiln("inspect", "model.tflite", "--target", "aarch64", "--json"))
    assert summary["operators"] == {"CONV_2D": 1, "RELU": 1, "MEAN": 1, "FULLY_CONNECTED": 1, "SOFTMAX": 1}
    assert summary["launches"][0] == {"kernel": "contraction", "flops": 2 * 8 * 8 * 6 * 27, "nodes": [0, 1]}
    assert re.search(r"inputs\n  image +float32\[1, 8, 8, 3\]\noutputs\n  scores", kiln("inspect", "model.so"))


def test_check(network):
    assert kiln("check", "model.tflite").endswith("model.tflite compiles.\n")
    assert json.loads(kiln("check", "model.tflite", "--json"))["compiles"] is True


@pytest.mark.parametrize("subject", ["model.tflite", "model.so"])
def test_run_writes_the_outputs(network, subject):
    kiln("compile", "model.tflite")
    kiln("run", "--input", "image=image.npy", subject, "-o", "out.npz", "--threads", 2)
    assert_close([np.load("out.npz")["scores"]], litert(network.build(), network.feeds))


@pytest.fixture
def echo(network):
    """Gives what a model with an input of this shape and type receives from `kiln run` with these arguments."""

    def received(shape, dtype, *arguments):
        m = ModelBuilder()
        Path("echo.tflite").write_bytes(m.build(m.input(np.zeros(shape, dtype))))
        kiln("run", "echo.tflite", "-o", "echo.npy", *arguments)
        return np.load("echo.npy")

    return received


def test_arrays_as_numpy_saves_them(network, echo):
    image = network.feeds[0]
    np.save("fortran.npy", np.asfortranarray(image))
    np.save("big.npy", image.astype(">f4"))
    np.save("a=b.npy", image.astype(np.float64))
    np.savez_compressed("named.npz", t0=image)
    np.savez("numbered.npz", image)
    for name in ("fortran.npy", "big.npy", "a=b.npy", "t0=a=b.npy", "named.npz", "numbered.npz"):
        np.testing.assert_array_equal(echo(image.shape, "float32", "--input", name), image)


def test_pictures_are_resized_and_scaled(echo):
    Image.new("RGB", (50, 30), (255, 51, 0)).save("orange.png")

    def pixel(shape, dtype, *flags):
        array = echo(shape, dtype, "--input", "orange.png", *flags)
        return (array[0, :, 2, 1] if shape[1] == 3 else array[0, 2, 1]).tolist()

    assert pixel((1, 4, 6, 3), "float32") == pytest.approx([1, -0.6, -1])
    assert pixel((1, 3, 6, 5), "float32", "--range", "0,1") == pytest.approx([1, 0.2, 0])
    assert pixel((1, 4, 6, 3), "float32", "--range=-2,2") == pytest.approx([2, -1.2, -2])
    assert pixel((1, 4, 6, 3), "float32", "--mean", "51", "--std", "102") == pytest.approx([2, 0, -0.5])
    assert pixel((1, 4, 6, 3), "float32", "--range", "0,1", "--mean", "1,0,1", "--std", "1,2,4") == pytest.approx(
        [0, 0.1, -0.25]
    )
    assert pixel((1, 4, 6, 3), "uint8") == [255, 51, 0]
    assert pixel((1, 4, 6, 1), "uint8") == pytest.approx([0.299 * 255 + 0.587 * 51], abs=1.5)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_are_turned_upright(echo, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "a camera", orientation
    Image.fromarray(np.arange(0, 240, 10, np.uint8).reshape(4, 6)).save("photo.jpg", quality=100, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open("photo.jpg")), np.float64)
    assert np.abs(echo((1, *expected.shape, 1), "uint8", "--input", "photo.jpg")[0, ..., 0] - expected).max() <= 2


def test_resizing_is_close_to_pillow_s(echo):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)).resize((120, 90))
    picture.save("waves.bmp")
    expected = np.asarray(picture.resize((32, 40), Image.Resampling.BILINEAR), np.float64)
    assert np.abs(echo((1, 40, 32, 3), "uint8", "--input", "waves.bmp")[0] - expected).mean() < 1


@pytest.mark.parametrize(
    "labels",
    [
        b"ant\nbee\ncat\ndog\n",
        "\ufeffant\r\nbee \r\n\r\ncat\r\ndog".encode(),
        "ant\nbee\ncat\ndog\n".encode("utf-16"),
        b"0 ant\n1: bee\n2\tcat\n3,dog\n",
        b"background\nant\nbee\ncat\ndog\n",
    ],
)
def test_labels(network, labels):
    Path("labels.txt").write_bytes(labels)
    order = np.argsort(-litert(network.build(), network.feeds)[0][0])
    lines = kiln("run", "model.tflite", "-i", "image.npy", "--labels", "labels.txt", "--top", 3).splitlines()
    assert [line.split(maxsplit=1)[1] for line in lines[1:]] == [["ant", "bee", "cat", "dog"][i] for i in order[:3]]


def test_bench_profiles_each_source_layer(network):
    report = json.loads(kiln("bench", "model.tflite", "--profile", "--runs", 7, "--json"))
    assert report["runs"] == 7
    assert {"start_up_ms", "first_run_ms", "p50_ms", "p99_ms", "scratch_bytes", "share_of_peak"} <= report.keys()
    names = [[node["name"] for node in layer["nodes"]] for layer in report["layers"]]
    assert names == [["conv", "relu"], ["mean"], ["logits"], ["scores"]]
    kiln("compile", "model.tflite")
    assert re.search(r"CONV_2D\+RELU .*%.*% +relu\n", kiln("bench", "model.so", "--profile", "--runs", 2))


def test_verify_names_the_first_layer_that_differs(network):
    assert "matches the reference interpreter in 1 output and 4 layers" in kiln("verify", "model.tflite")
    mean, logits, scores = litert(network.build(5, 7, 9), network.feeds)
    arguments = ["verify", "model.tflite", "--input", "image.npy", "--expect", "expected.npz"]
    np.savez("expected.npz", mean=mean, scores=scores)
    assert "matches the expected arrays in 1 output and 2 layers" in kiln(*arguments)
    np.savez("expected.npz", mean=mean, logits=logits + 1, scores=scores / 2)
    assert "first at node 3 (FULLY_CONNECTED 'logits')" in kiln(*arguments, status=1)
    np.savez("expected.npz", scores=scores[0])
    assert "it is float32[1, 4], not float32[4]" in kiln(*arguments, status=1)
    np.savez("expected.npz", scores=scores * np.nan)
    assert json.loads(kiln(*arguments, "--json", status=1))["matches"] is False
    np.savez("expected.npz", other=scores)
    assert "none of the expected arrays names an output" in kiln(*arguments, status=2)


def test_emitted_ir_is_a_model_too(network):
    kiln("compile", "model.tflite", "--emit", "ir", "-o", "model.kir")
    assert kiln("compile", "model.kir", "--emit", "ir") == Path("model.kir").read_text()
    assert kiln("run", "model.kir", "-i", "image.npy") == kiln("run", "model.tflite", "-i", "image.npy")


@pytest.mark.parametrize(
    ("kind", "text"), [("plan", "kernel 0: contraction"), ("llvm", "<8 x float>"), ("asm", "vfmadd")]
)
def test_listings(network, kind, text):
    assert text in kiln("compile", "model.tflite", "--emit", kind, "--target", "x86-64-v3")


def test_levels_choose_the_passes_that_are_dumped(network):
    def passes(folder, *flags):
        kiln("check", "model.tflite", "--dump-passes", folder, *flags)
        return [path.stem[3:] for path in sorted(Path(folder).iterdir())]

    none, one, two = (passes(f"level{level}", f"-O{level}") for level in range(3))
    assert (none[0], none[-1]) == ("import", "plan")
    assert set(none) >= {"decompose_composites", "normalize_windows"}
    assert set(one) - set(none) >= {"fold_constants", "simplify", "remove_dead_code"}
    assert set(two) - set(one) >= {"fold_scales", "fold_pads"}
    assert set(passes("all")) - set(passes("most", "--disable-pass", "simplify")) == {"simplify"}


@pytest.mark.parametrize("shape", ["image=2x5x7x3", "image=2,5,7,3", "[2, 5, 7, 3]"])
def test_shape(network, shape):
    assert json.loads(kiln("inspect", "--shape", shape, "model.tflite", "--json"))["outputs"][0]["shape"] == [2, 4]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "Usage: kiln"),
        ("frobnicate", "not expected: frobnicate; see `kiln --help`"),
        ("run", "model is required; see `kiln run --help`"),
        ("run model.tflite", "model.tflite: input 'image' (float32[1, 8, 8, 3]) is missing; give it with --input"),
        ("run model.tflite -i absent.npy", "absent.npy: cannot read it"),
        ("run model.tflite -i img=image.npy", "the model has no input 'img'; choose from 'image'"),
        ("run model.tflite -i image.npy -i image.npy", "image.npy: the model has only 1 input"),
        (
            "run model.tflite -i small.npy",
            "small.npy: input 'image' must be float32[1, 8, 8, 3], not float32[2]; reshape",
        ),
        ("run model.tflite -i bytes.npy", "not uint8[1, 8, 8, 3]; convert the array with astype"),
        ("run model.tflite -i cut.npy", "cut.npy: the file is too short for float32[1, 8, 8, 3]"),
        ("run model.tflite -i words.npy", "words.npy: its element type 'U4' is not"),
        ("run model.tflite -i cut.npz", "cut.npz: the archive is damaged"),
        ("run model.tflite -i cut.png", "cut.png: cannot decode the picture"),
        ("run model.tflite -i labels.txt", "labels.txt: this is not a .npy or .npz file, nor a PNG"),
        ("run model.tflite -i whole.png --inputs mean", "the input is float32[1, 6], which is not shaped like one"),
        ("run model.tflite -i whole.png --std 0", "--std must not be 0"),
        ("run model.tflite -i whole.png --mean 1,2", "--mean takes one number, or one for each of the 3 channels"),
        ("run model.tflite -i image.npy --mean 1", "apply to pictures, and no input is one"),
        ("run model.tflite -i image.npy --labels labels.txt", "labels.txt: it has 2 labels, but no output"),
        ("run model.tflite -i image.npy --draw out.png", "--draw needs a picture, and no input is one"),
        ("run model.tflite -i whole.png --draw out.png", "model.tflite: --draw needs a detector's boxes [1, n, 4]"),
        ("run model.tflite -i image.npy --threads 0", "threads must be from 1 to 1024, not 0"),
        ("run model.tflite -i image.npy -o absent/out.npz", "absent/out.npz: cannot write it"),
        ("compile model.tflite -o model.dll", "model.dll: a library's name must end in .so, .a or .o"),
        ("compile model.tflite --prefix 9lives", "the prefix '9lives' will not do"),
        ("compile model.tflite --shape image=1xbig", "'big' is not an extent; write it as NAME=1x224x224x3"),
        ("compile model.tflite --emit wasm", "wasm not in {ir,plan,llvm,asm,tosa}"),
        ("verify model.tflite --expect image.npy", "input 'image' (float32[1, 8, 8, 3]) is missing"),
    ],
)
def test_bad_usage(network, command, message):
    np.save("small.npy", np.zeros(2, np.float32))
    np.save("bytes.npy", np.zeros((1, 8, 8, 3), np.uint8))
    np.save("words.npy", np.array(["word"]))
    np.savez("whole.npz", network.feeds[0])
    Image.effect_noise((64, 64), 50).save("whole.png")
    for whole in (Path("image.npy"), Path("whole.npz"), Path("whole.png")):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[:200])
    Path("labels.txt").write_text("yes\nno\n")
    assert message in kiln(*command.split(), status=2)


def test_bad_libraries(network):
    kiln("compile", "model.tflite")
    kiln(
        "compile",
        "model.tflite",
        "-o",
        "other.so",
        "--target",
        "aarch64" if os.uname().machine == "x86_64" else "x86-64",
    )
    Path("cut.so").write_bytes(Path("model.so").read_bytes()[:5000])
    assert "cut.so: the library is truncated or damaged" in kiln("bench", "cut.so", status=2)
    assert "other.so: the library is for another architecture" in kiln("bench", "other.so", status=2)
    assert "not a shared library that Tensorkiln compiled" in kiln("bench", "/bin/sh", status=2)
    assert "--target cannot change a library" in kiln("bench", "model.so", "--target", "x86-64", status=2)


def test_a_failed_write_leaves_the_old_files(network):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    kiln("compile", "model.tflite")
    Path("model.ll").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for flags in ([], ["--emit", "llvm", "-o", "model.ll"]):
        assert "cannot write it" in kiln("compile", "model.tflite", *flags, status=2, preexec_fn=limit_file_size)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_s_model_knows_its_sample():
    lines = kiln("run", "digits.tflite", "-i", "three.npy", "--labels", "labels.txt", cwd=ROOT / "examples" / "digits")
    assert lines.splitlines()[1].endswith("three")


def test_the_user_s_own_files_are_not_replaced(network):
    Path("app.h").write_text("int mine;\n")
    assert "app.h: Tensorkiln did not write this header" in kiln("compile", "model.tflite", "-o", "app.so", status=2)
    assert Path("app.h").read_text() == "int mine;\n"
    assert "would replace the model" in kiln("run", "model.tflite", "-i", "image.npy", "-o", "./model.tflite", status=2)
