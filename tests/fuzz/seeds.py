"""First inputs for the fuzzers. Models and jobs come from the Python tests, for which this file is a pytest plugin."""

import hashlib
import io
import itertools
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import tensorkiln as tk
from tensorkiln import _compile

HERE = Path(__file__).resolve().parent
KILN = Path(tk.__file__).with_name("kiln")
LARGEST_SEED = 24_000
TESTS = "*_operators quantized_* tflite_* onnx_* tensorflow_* tosa_import serve_kernels".split()


def save(seeds, reader, content):
    content = content.encode() if isinstance(content, str) else bytes(content)
    if 0 < len(content) <= LARGEST_SEED:
        (seeds / reader).mkdir(parents=True, exist_ok=True)
        (seeds / reader / hashlib.sha1(content).hexdigest()).write_bytes(content)


@pytest.fixture(autouse=True)
def record_first_model(request, monkeypatch):
    """Ends each test where it would compile, and keeps what it would have compiled."""
    import job_client

    seeds = Path(os.environ["KILN_SEEDS"])
    read_source, say = _compile.read_source, job_client.Server.say

    def record_model(model, *arguments):
        source = read_source(model, *arguments)
        path = Path(os.fsdecode(source.content)) if source.is_path else None
        content = path.read_bytes() if path and path.is_file() else source.content
        reader = {b"TFL3": "tflite", b"TOSA": "tosa"}.get(content[4:8])
        save(seeds, reader or ("onnx" if "onnx" in request.module.__name__ else "tensorflow"), content)
        pytest.skip()

    def record_job(server, line):
        save(seeds, "jobs", line)
        return pytest.skip() if "op_list" in line else say(server, line)

    monkeypatch.setattr(_compile, "read_source", record_model)
    monkeypatch.setattr(job_client.Server, "say", record_job)


def record_tests(seeds):
    tests = sorted({path for pattern in TESTS for path in (HERE.parent / "python").glob(f"test_{pattern}.py")})
    environment = {"KILN_FULL_TESTS": "1", "KILN_SEEDS": str(seeds), "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{HERE}"}
    command = [sys.executable, "-m", "pytest", "-p", "seeds", "-p", "no:cacheprovider", "-q", "--tb=no", *tests]
    subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL, check=False)


def write_tensorflow_operators(seeds):
    """The tests put a whole family in one graph, which is too large to mutate well."""
    sys.path.append(str(HERE.parent / "python"))
    from tensorflow_cases import Graph
    from tensorflow_families import FAMILIES

    for family, mode in itertools.product(FAMILIES, ("weights", "dynamic")):
        for case in family(3):
            save(seeds, "tensorflow", Graph([case], mode).definition().SerializeToString())


def convert_models(seeds, folder):
    for reader in ("tflite", "onnx", "tensorflow"):
        for model in sorted((seeds / reader).iterdir())[::3]:
            for form, name in (("ir", "model.kir"), ("tosa", "model.tosa")):
                command = [KILN, "compile", model, "--emit", form, "-O0", "-o", folder / name]
                if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                    save(seeds, form, (folder / name).read_bytes())


def write_tensorflow_files(seeds, folder):
    import tensorflow as tf
    from google.protobuf.message import DecodeError

    for model in sorted((seeds / "tensorflow").iterdir())[::8]:
        try:
            save(seeds, "tensorflow", str(tf.compat.v1.GraphDef.FromString(model.read_bytes())))
        except DecodeError:
            continue
    values = [np.arange(24, dtype=dtype).reshape(4, 6) for dtype in ("float32", "int8", "complex64")]
    for names, parts, tensors in (
        (["a", "b", "c", "d"], [""] * 4, [*values, tf.constant(["text"])]),
        (["a", "a"], ["4 6 0,2:-", "4 6 2,2:-"], np.split(values[0], 2)),
    ):
        tf.raw_ops.SaveV2(prefix=str(folder / "v"), tensor_names=names, shape_and_slices=parts, tensors=tensors)
        index, data = (folder / "v.index").read_bytes(), (folder / "v.data-00000-of-00001").read_bytes()
        # The footer starts with where the first block, and its checksum, end.
        end = index[-48] if index[-48] < 128 else index[-48] - 128 + 128 * index[-47]
        for part in (index, index[: end - 4]):
            save(seeds, "checkpoint", part + b"<data>" + data)


def write_arrays(seeds):
    values = np.arange(24).reshape(2, 3, 4)
    arrays = [values.astype(dtype) for dtype in ("?", "i1", ">u2", "<i8", "<f2", ">f4", "<f8")]
    for array in (*arrays, np.asfortranarray(values), np.float32(1), values[:0]):
        for write in (np.save, np.savez, np.savez_compressed):
            write(stream := io.BytesIO(), array)
            save(seeds, "arrays", stream.getvalue())


def write_companions(seeds):
    members = {
        "zoo/m.tflite": b"\0\0\0\0TFL3",
        "zoo/saved_model.pb": b"\x08\x01\x12",
        "long" * 30 + "/labels.txt": b"a",
    }
    for form, mode in itertools.product((tarfile.GNU_FORMAT, tarfile.PAX_FORMAT), ("w", "w:gz")):
        with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode, format=form) as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        save(seeds, "companions", stream.getvalue())
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        save(seeds, "companions", stream.getvalue())
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for form in ("JPEG", "PNG", "PPM"):
        Image.new("RGB", (3, 2)).save(stream := io.BytesIO(), form, exif=exif)
        save(seeds, "companions", stream.getvalue())
    labels = ("a\r\n\nb", "0 a\n2: 'b'", 'index,mid,display_name\n0,x,"a, b"', '{"0": ["n1", "a"]}', "n01440764 a")
    for text in (*labels, "1x?x3", "[1, batch, None]"):
        save(seeds, "companions", text)
        save(seeds, "companions", text.encode("utf-16"))


def write_texts(seeds):
    for target in (
        "host",
        "rpi4",
        "x86-64-v3,x86-64-v4+avx512vnni",
        "cortex-a76+i8mm-dotprod",
        "armv7+neon",
        "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -mattr=+neon,+v8.2a -device=arm_cpu",
        "host+fma\nx86_64 znver3 32768 524288 avx avx2 fma",
    ):
        save(seeds, "target", target)
    record = {"kiln_records": 1, "cpu": "x86_64 x86-64-v3 avx2", "threads": 1, "decision": "tile 0f", "choice": "6x2"}
    lines = [json.dumps(record | {"kept": kept, "speedup": 1.5}, separators=(",", ":")) for kept in (True, False)]
    save(seeds, "records", "\n".join(lines) + "\n")


def write_seeds(seeds):
    print("Gathering seeds from the tests", flush=True)
    record_tests(seeds)
    write_tensorflow_operators(seeds)
    with tempfile.TemporaryDirectory() as folder:
        convert_models(seeds, Path(folder))
        write_tensorflow_files(seeds, Path(folder))
    write_arrays(seeds)
    write_companions(seeds)
    write_texts(seeds)
