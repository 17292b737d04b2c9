"""Models in archives, as model zoos ship them and as an attacker might."""

import ctypes
import gzip
import io
import json
import random
import resource
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import helper, numpy_helper

import tensorkiln as tk
from harness import FULL, KILN, assert_close, kiln, litert, run
from tflite_builder import small_network

NETWORK = small_network()
TFLITE = NETWORK.build()
X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
CLUTTER = {
    "README.md": b"version: 2\nThis starts as a GraphDef might.\n",
    "labels.txt": b"ant\nbee\ncat\ndog\n",
    "test_data_set_0/input_0.pb": numpy_helper.from_array(X).SerializeToString(),
    "__MACOSX/net/._model.tflite": TFLITE,
    "net/._model.tflite": TFLITE,
}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Nothing may be left in TMPDIR, whether the test's archive was taken or refused."""
    scratch = tmp_path / "scratch" / "tmp"
    scratch.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.chdir(tmp_path)
    yield
    assert list(scratch.parent.rglob("*")) == [scratch]


def tar(files, form=tarfile.PAX_FORMAT):
    """A string in place of the content makes a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form, pax_headers={"comment": "for all"}) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def tgz(files):
    return gzip.compress(tar(files))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (stat.S_IFLNK if isinstance(content, str) else stat.S_IFREG) << 16
            archive.writestr(info, content, method)
    return packed.getvalue()


def saved(name, content):
    Path(name).write_bytes(content)
    return name


def files_in(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_is_the_network(model):
    assert_close(run(model, NETWORK.feeds), litert(TFLITE, NETWORK.feeds))


def is_cached(model):
    return json.loads(kiln("compile", model, "-o", "out.so", "--json"))["cached"]


ZOO = {"net/model.tflite": TFLITE} | CLUTTER
LONG = "modèles d'été/" + "long " * 16 + "/" + "name " * 16 + ".tflite"
PACKED = {
    "net.tgz": tgz(ZOO),
    "NET.TAR": tar(ZOO),
    "net.zip": zipped(ZOO),
    "stored.zip": zipped(ZOO, zipfile.ZIP_STORED),
    "really_a_zip.tflite": zipped(ZOO),
    "windows.zip": zipped({"net\\": b"", "net\\MODEL.TFLITE": TFLITE, "__MACOSX\\model.tflite": TFLITE}),
    "padded.task": b"\0\0" + zipped(ZOO),
    "odd_name.tgz": tgz({"./weights.bin": TFLITE, "./LICENSE": b"Apache"}),
    "pax.tar": tar({LONG: TFLITE, "link": LONG}),
    "gnu.tar": tar({"link": LONG, LONG: TFLITE}, tarfile.GNU_FORMAT),
    "ustar.tar": tar({LONG: TFLITE}, tarfile.USTAR_FORMAT),
    "with_metadata.zip": zipped({"m.tflite": TFLITE + zipped({"labels.txt": b"a"})}, zipfile.ZIP_STORED),
    "not_an_archive.zip": TFLITE + zipped({"other.tflite": b"no model"}),
    "net.tflite.gz": gzip.compress(TFLITE),
    "two_streams.gz": gzip.compress(TFLITE[:99]) + gzip.compress(TFLITE[99:]) + bytes(40),
}


@pytest.mark.parametrize("name", PACKED)
def test_the_one_model_is_found_by_path_and_in_bytes(name):
    assert_is_the_network(saved(name, PACKED[name]))
    assert_is_the_network(PACKED[name])


def test_zip64_with_a_comment_and_an_empty_file(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(saved("net.zip", zipped({"empty": b""} | CLUTTER | ZOO)), "a") as archive:
        archive.comment = b"from the zoo"
    assert_is_the_network("net.zip")


@pytest.mark.parametrize("name", ["pax.tar", "gnu.tar", "ustar.tar"])
def test_long_names_are_read_whole(name):
    assert_is_the_network(f"{saved(name, PACKED[name])}/{LONG}")


def test_the_command_reads_labels_and_inputs_from_an_archive_too():
    np.save("x.npy", NETWORK.feeds[0])
    saved("net.tar.gz", tgz(ZOO | {"samples/x.npy": Path("x.npy").read_bytes()}))
    loose = kiln("run", saved("m.tflite", TFLITE), "-i", "x.npy", "--labels", saved("l.txt", CLUTTER["labels.txt"]))
    assert kiln("run", "net.tar.gz", "-i", "net.tar.gz/x.npy", "--labels", "net.tar.gz/labels.txt") == loose
    assert "net.tar.gz: the archive has no file 'y.npy'" in kiln("run", "m.tflite", "-i", "net.tar.gz/y.npy", status=2)
    assert kiln("compile", "net.tar.gz").startswith("net.so ")
    for model in ("net.tar.gz", "net.tar.gz/model.tflite"):
        assert "would replace the model" in kiln("compile", model, "--emit", "ir", "-o", "net.tar.gz", status=2)


def test_from_c():
    class Source(ctypes.Structure):
        _fields_ = (("path", ctypes.c_char_p), ("data", ctypes.c_char_p), ("size", ctypes.c_size_t))

    library, content = ctypes.CDLL(str(KILN.with_name("libkiln.so"))), PACKED["net.tgz"]
    for source in (Source(saved("net.tgz", content).encode(), None, 0), Source(None, content, len(content))):
        report = ctypes.c_char_p()
        assert library.kiln_check(ctypes.byref(source), None, ctypes.byref(report)) == 0
        assert json.loads(report.value)["outputs"][0]["name"] == "scores"


def onnx_files(weights=W, location="data/w.bin"):
    tensor = numpy_helper.from_array(weights, "w")
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    x, y = (helper.make_tensor_value_info(name, 1, shape) for name, shape in {"x": (2, 3), "y": (2, 4)}.items())
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "g", [x], [y], [tensor])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    return {"net/model.onnx": model.SerializeToString(), f"net/{location}": weights.tobytes()}


@pytest.mark.parametrize(("pack", "location"), [(tgz, "./data/w.bin"), (zipped, "w" * 200)])
def test_external_data_and_the_cache(cache, pack, location):
    saved("net.bin", pack(onnx_files(W, location) | CLUTTER))
    assert [is_cached("net.bin"), is_cached("net.bin")] == [False, True]
    assert_close(run("net.bin", [X]), [X @ W])
    saved("net.bin", pack(onnx_files(-W, location)))
    assert not is_cached("net.bin")
    assert_close(run(Path("net.bin").read_bytes(), [X]), [X @ -W])


def test_data_outside_the_archive_is_out_of_reach():
    outside = Path(saved("w.bin", W.tobytes())).absolute()
    for pack in (tgz, zipped):
        saved("net.bin", pack(onnx_files(location="w.bin") | {"net/w.bin": str(outside)}))
        assert "its data file 'w.bin' is missing" in kiln("check", "net.bin", status=2)
    for location in ("../../../w.bin", str(outside)):
        saved("net.bin", tgz(onnx_files(-W, location)))
        assert "is outside the model's folder" in kiln("check", "net.bin", status=2)
    assert outside.read_bytes() == W.tobytes()


@pytest.mark.parametrize("pack", [tgz, zipped])
def test_names_cannot_lead_out(pack):
    folder = Path.cwd()
    for start in ("../", "../../", f"{folder}/"):
        saved("net.bin", pack({start + name: content for name, content in onnx_files().items()}))
        assert_close(run("net.bin", [X]), [X @ W])
    assert {path.name for path in folder.iterdir()} == {"net.bin", "scratch"}


def test_a_saved_model_further_down(cache):
    module = tf.Module()
    module.w = tf.Variable(W)
    module.f = tf.function(lambda x: x @ module.w, input_signature=[tf.TensorSpec(X.shape)])
    tf.saved_model.save(module, "net/export/1")
    files = files_in("net") | {"net/export/1/assets/other.tflite": TFLITE}
    assert "name its own folder, such as 'net/export/1'" in kiln("check", "net/export", status=2)
    shutil.rmtree("net")

    saved("net.tgz", tgz(files | CLUTTER))
    assert [is_cached("net.tgz"), is_cached("net.tgz")] == [False, True]
    for model in ("net.tgz", "net.tgz/net/export/1/", "net.tgz/saved_model.pb", zipped(files)):
        assert_close(run(model, [X]), [X @ W])
    del files["net/export/1/variables/variables.index"]
    assert "there is no file variables/variables.index;" in kiln("check", saved("net.zip", zipped(files)), status=2)


def test_tensorflow_s_classic_layout():
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, X.shape, "x")
        tf.matmul(x, W, name="y")
        frozen = graph.as_graph_def()
        variable = tf.compat.v1.Variable(-W)
        tf.matmul(x, variable, name="trained")
        session.run(variable.initializer)
        tf.compat.v1.train.Saver().save(session, "net/m.ckpt")
    checkpoint = files_in("net")
    shutil.rmtree("net")
    assert_close(run(tgz(checkpoint), [X], outputs=["trained"]), [X @ -W])
    files = checkpoint | {"net/m_frozen.pb": frozen.SerializeToString()}
    assert_close(run(tgz(files), [X]), [X @ W])

    saved("m.tgz", tgz(files | {"net/m.tflite": TFLITE, "net/m_eval.pbtxt": str(frozen).encode()}))
    first, *choices = kiln("compile", "m.tgz", status=2).splitlines()
    assert first == "kiln: m.tgz: the archive holds 3 models; name one of them:"
    assert choices == ["  m.tgz/net/m.tflite", "  m.tgz/net/m_eval.pbtxt", "  m.tgz/net/m_frozen.pb"]
    assert_is_the_network("m.tgz/net/m.tflite")
    assert_close(run("m.tgz/m_eval.pbtxt", [X]), [X @ W])
    assert_close(run("m.tgz/m.ckpt.meta", [X], outputs=["trained"]), [X @ -W])
    assert "the archive has no 'm.onnx'; choose from 'net/m.tflite'" in kiln("check", "m.tgz/m.onnx", status=2)
    with pytest.raises(tk.Error, match=r"save it as a file, and name one of them:\n  ARCHIVE/net/m\.tflite"):
        tk.compile(Path("m.tgz").read_bytes())


def encrypted():
    content = bytearray(zipped({"m.tflite": TFLITE}))
    content[content.rindex(b"PK\1\2") + 8] |= 1
    return bytes(content)


REFUSALS = {
    "only 'LICENSE', 'inner.tgz'; links and archives within it": zipped({"LICENSE": b"", "inner.tgz": tgz(ZOO)}),
    "holds no TFLite, TensorFlow, ONNX or TOSA model; links": tgz({"m.tflite": "/bin/sh"}),
    "holds no TFLite, TensorFlow, ONNX or TOSA model;": zipped({"m.tflite": "/bin/sh"}),
    "'m.onnx': this is a Git LFS pointer": zipped({"m.onnx": b"version https://git-lfs", "README": b""}),
    "'m.tgz': this is an archive within an archive": zipped({"m.tgz": tgz(ZOO)}),
    "this is a PyTorch file; convert the model with torch.onnx.export": zipped({"m/data.pkl": b"", "m/version": b"3"}),
    "  bad.bin/\\x1b[2Ja.tflite\n": tgz({"\x1b[2Ja.tflite": TFLITE, "b.tflite": TFLITE}),
    "  and 8 more": tgz({f"{i}.tflite": TFLITE for i in range(20)}),
    "a name in the archive is over 1024 bytes": tgz({"a/" * 600 + "m.tflite": TFLITE}),
    "'m.tflite' is encrypted": encrypted(),
    "'m.tflite' is compressed by another method": zipped({"m.tflite": TFLITE}, zipfile.ZIP_LZMA),
    "once unpacked: this is a compiled library": gzip.compress(b"\x7fELF"),
    "the archive is cut short; download it again": tgz(ZOO)[:-20],
    "the archive is cut short;": tar({"m.tflite": TFLITE}, tarfile.GNU_FORMAT)[:900],
    "the archive is damaged; download it again": zipped(ZOO, zipfile.ZIP_STORED).replace(b"scores", b"scorez"),
    "the archive is damaged;": tgz(ZOO)[:-8] + bytes(8),
    "this is packed with xz; unpack it": b"\xfd7zXZ\0",
    "this is a web page": b"\n<!DOCTYPE html>",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    error = kiln("compile", saved("bad.bin", REFUSALS[message]), status=2)
    assert error.startswith("kiln: bad.bin: ")
    assert message in error


def test_a_path_cannot_go_into_a_model():
    assert "m.tflite: this is not a zip or tar archive" in kiln("check", saved("m.tflite", TFLITE) + "/x", status=2)


def test_bombs_are_refused_within_two_gigabytes():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    packer = zlib.compressobj(wbits=-15)
    mebibyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    stream = mebibyte * 4000 + packer.flush()
    in_zip = bytearray(zipped({"m.npy": stream}, zipfile.ZIP_STORED))
    for method_at in (8, in_zip.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H", in_zip, method_at, zipfile.ZIP_DEFLATED)
        struct.pack_into("<I", in_zip, method_at + 14, 4000 << 20)
    saved("bomb.zip", in_zip)
    saved("bomb.gz", gzip.compress(b"")[:10] + stream)
    for command in ("check bomb.gz", "check bomb.zip", f"run {saved('m.tflite', TFLITE)} -i bomb.zip"):
        error = kiln(*command.split(), status=2, preexec_fn=limit_memory)
        assert "it unpacks to more than the limit of 256 MiB plus 20 times its size" in error
    saved("many.tar", tarfile.TarInfo("a").tobuf() * 100_001)
    assert "more than 100000 members" in kiln("check", "many.tar", status=2)
    Path("many.tar").unlink()


@pytest.mark.parametrize("pack", [tar, tgz, zipped])
def test_damage_gives_a_report_or_an_error(pack):
    chance, whole, refused = random.Random(0), pack(onnx_files(location="w" * 120)), 0
    for _ in range(3000 if FULL else 100):
        content = bytearray(whole)
        content[chance.randrange(min(len(whole), 4096))] ^= 1 << chance.randrange(8)
        try:
            assert "compiles" in tk.check(content[: chance.choice([None, chance.randrange(len(whole))])])
        except tk.Error:
            refused += 1
    assert refused > 10


def test_a_member_is_compiled_by_a_worker():
    content = small_network().build()
    archive = saved("two.zip", zipped({"a.tflite": small_network(1).build(), "b.tflite": content}))
    with ThreadPoolExecutor(1) as pool:
        [library] = tk.compile_many([f"{archive}/b.tflite"], pool)
    feeds = small_network().feeds
    assert_close(list(tk.Session(library).run(feeds).values()), litert(content, feeds))
