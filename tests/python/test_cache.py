"""The cache of kernels and libraries."""

import json
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import FULL, KILN, SHARED_MODELS, assert_close, kiln, litert
from onnx_builder import single_node
from tflite_builder import small_network

pytestmark = pytest.mark.usefixtures("cache")


def compile_to_bytes(model, *flags, name="out.so", **keywords):
    report = json.loads(kiln("compile", model, "-o", name, "--json", *flags, **keywords))
    return report, Path(name).read_bytes() + Path(name).with_suffix(".h").read_bytes()


def entries(cache, shelf="*"):
    return sorted(cache.glob(f"v1/{shelf}/[0-9a-f]*"))


def info():
    return json.loads(kiln("cache", "info", "--json"))


@pytest.mark.parametrize("name", ["out.so", "out.a", "out.o"])
def test_the_bytes_are_the_same_however_they_come_about(network, cache, name):
    report, expected = compile_to_bytes("model.tflite", "--no-cache", "--workers", 1, name=name)
    assert not cache.exists()
    assert report["kernels_generated"] == report["kernels"] > 0

    outcomes = [compile_to_bytes("model.tflite", "--workers", 7, name=name) for _ in range(2)]
    shutil.rmtree(cache / "v1" / "libraries")
    outcomes.append(compile_to_bytes("model.tflite", name=name))
    assert [(it["cached"], it["kernels_generated"]) for it, _ in outcomes] == [
        (False, report["kernels"]),
        (True, 0),
        (False, 0),
    ]
    assert all(content == expected for _, content in outcomes)


def test_a_cached_library_takes_any_name_and_its_model_any_path(network):
    compile_to_bytes("model.tflite")
    shutil.copy("model.tflite", "copy.tflite")
    report, content = compile_to_bytes("copy.tflite", "--prefix", "other", name="b.so")
    assert report["cached"]
    assert content == compile_to_bytes("copy.tflite", "--prefix", "other", "--no-cache", name="b.so")[1]
    assert_close(tk.Session("b.so").run(network.feeds).values(), litert(network.build(), network.feeds))


def test_every_option_that_changes_the_library_misses(network):
    choices = [
        {},
        {"target": "x86-64"},
        {"target": "rpi4"},
        {"target": "cortex-a72"},
        {"opt_level": 1},
        {"disabled_passes": ["fuse"]},
        {"executor": "dynamic"},
        {"outputs": ["relu"]},
        {"inputs": ["relu"]},
        {"shapes": {"image": [2, 8, 8, 3]}},
        {"shapes": {"image": ["n", 8, 8, 3]}},
        {"shapes": {"image": ["n", 8, 8, 3]}, "dims": {"n": (1, 4)}},
        {"constants": {"image": 1}},
        {"constants": {"image": 2}},
        {"strict": True},
    ]
    for cached in (False, True):
        assert [tk.compile("model.tflite", **it).report["cached"] for it in choices] == [cached] * len(choices)
    assert not tk.compile("model.tflite", cache=False).report["cached"]


def test_retrained_weights_generate_no_kernel():
    tk.compile(small_network(0).build())
    retrained = small_network(1)
    library = tk.compile(retrained.build())
    assert (library.report["cached"], library.report["kernels_generated"]) == (False, 0)
    assert_close(tk.Session(library).run(retrained.feeds).values(), litert(retrained.build(), retrained.feeds))


@pytest.mark.parametrize("name", ["mobilenet_v2_100_224_uint8", "mlperf_vww_float"])
def test_retrained_mobilenets_generate_no_kernel(name):
    if not (path := SHARED_MODELS / "tflite" / f"{name}.tflite").exists():
        pytest.skip("the public models are absent")
    content = bytearray(path.read_bytes())
    model = schema.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        if tensor.ShapeLength() == 4 and model.Buffers(tensor.Buffer()).DataLength():
            weights = model.Buffers(tensor.Buffer()).DataAsNumpy()
            np.random.default_rng(0).shuffle(weights.view(np.float32) if "float" in name else weights)
    first, second = tk.compile(path.read_bytes()), tk.compile(content)
    assert first.report["kernels_generated"] > 20
    assert (second.report["cached"], second.report["kernels_generated"]) == (False, 0)


def test_a_change_to_external_data_is_seen(tmp_path):
    x = np.ones((1, 32), np.float32)
    for version in (1, 2):
        model, _ = single_node("MatMul", [x, np.full((32, 32), version, np.float32)], constants=[1])
        (tmp_path / f"v{version}").mkdir()
        onnx.save(model, tmp_path / f"v{version}/m.onnx", save_as_external_data=True, location="w.bin")
    assert (tmp_path / "v1/m.onnx").read_bytes() == (tmp_path / "v2/m.onnx").read_bytes()

    def outcome(folder):
        library = tk.compile(tmp_path / folder / "m.onnx")
        return library.report["cached"], next(iter(tk.Session(library).run([x]).values()))[0, 0]

    assert [outcome("v1"), outcome("v1"), outcome("v2")] == [(False, 32), (True, 32), (False, 64)]
    shutil.copy(tmp_path / "v1/w.bin", tmp_path / "v2/w.bin")
    assert outcome("v2") == (False, 32)
    (tmp_path / "v2/w.bin").unlink()
    with pytest.raises(tk.Error, match="is missing"):
        outcome("v2")


def test_a_change_to_a_checkpoint_is_seen(tmp_path):
    import tensorflow as tf

    module = tf.Module()
    module.factor = tf.Variable([2.0, 3.0])
    module.scale = tf.function(lambda x: x * module.factor, input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, tmp_path / "a")
    module.factor.assign([5.0, 7.0])
    tf.saved_model.save(module, tmp_path / "b")
    assert [tk.compile(tmp_path / "a").report["cached"] for _ in range(2)] == [False, True]
    shutil.copytree(tmp_path / "b/variables", tmp_path / "a/variables", dirs_exist_ok=True)
    assert_close(tk.Session(tk.compile(tmp_path / "a")).run([np.ones(2, np.float32)]).values(), [np.float32([5, 7])])


def flip_a_bit(path, _):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def make_a_pipe(path, _):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "flipped": flip_a_bit,
    "cut": lambda path, _: path.write_bytes(path.read_bytes()[:-9]),
    "empty": lambda path, _: path.write_bytes(b""),
    "ones": lambda path, _: path.write_bytes(b"\xff" * 100),
    "another's": lambda path, other: path.write_bytes(other),
    "pipe": make_a_pipe,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_made_again(network, cache, damage):
    first, expected = compile_to_bytes("model.tflite")
    paths = entries(cache)
    contents = [path.read_bytes() for path in paths]
    for index, path in enumerate(paths):
        DAMAGE[damage](path, contents[index - 1])
    (cache / "v1" / "size").write_text("many")
    report, content = compile_to_bytes("model.tflite", timeout=60)
    assert (report["kernels_generated"], content) == (first["kernels"], expected)
    assert [path.read_bytes() for path in paths] == contents


def test_a_cache_that_cannot_be_written_costs_nothing(network, cache, monkeypatch):
    compile_to_bytes("model.tflite")
    stored = {path: path.read_bytes() for path in entries(cache)}
    # With no room for any file, as on a full disk. The library stays in memory.
    script = (
        "import resource, signal, tensorkiln as tk; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); assert tk.compile('model.tflite', opt_level=0).outputs"
    )
    subprocess.run([sys.executable, "-B", "-c", script], check=True)
    assert {path: path.read_bytes() for path in cache.glob("v1/*/*")} == stored
    monkeypatch.setenv("KILN_CACHE_DIR", "model.tflite/below")
    assert not compile_to_bytes("model.tflite")[0]["cached"]


def test_the_limit_removes_what_was_used_longest_ago(network, cache, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_SIZE", "200K")
    for batch in range(1, 14):
        tk.compile("model.tflite", shapes={"image": [batch, 8, 8, 3]})
        assert tk.compile("model.tflite").report["cached"] == (batch > 1)
        assert sum(path.stat().st_size for path in entries(cache)) <= 200_000
    assert not tk.compile("model.tflite", shapes={"image": [2, 8, 8, 3]}).report["cached"]
    assert 100_000 < info()["bytes"] <= info()["limit_bytes"] == 200_000
    monkeypatch.setenv("KILN_CACHE_SIZE", "lots")
    assert "KILN_CACHE_SIZE is 'lots'; give a size" in kiln("compile", "model.tflite", status=2)


def test_info_and_clear(network, cache, tmp_path, monkeypatch):
    assert info()["bytes"] == 0
    kiln("cache", "clear")
    assert not cache.exists()
    report, _ = compile_to_bytes("model.tflite")
    assert (info()["kernels"]["entries"], info()["libraries"]["entries"]) == (report["kernels"], 1)
    assert cache.stat().st_mode & 0o077 == 0
    assert str(cache) in kiln("cache", "info")
    for foreign in ("notes.txt", "v1/kernels/notes.txt"):
        (cache / foreign).write_text("mine")
    kiln("cache", "clear")
    assert (entries(cache), len(list(cache.rglob("notes.txt")))) == ([], 2)

    monkeypatch.delenv("KILN_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert info()["folder"] == str(tmp_path / "xdg" / "tensorkiln")


def test_progress_shows_on_a_terminal_alone(network):
    command = [KILN, "compile", "model.tflite", "--no-cache"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    reader, terminal = pty.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    assert b"compiling: 1 of" in shown
    assert shown.endswith(b" \r")


def test_eight_processes_some_of_them_killed(network, cache, monkeypatch):
    batches = range(1, 5)

    def start(batch, output, *flags):
        Path(output).mkdir(exist_ok=True)
        command = [KILN, "compile", "model.tflite", "--shape", f"{batch}x8x8x3", "-o", f"{output}/m.so", *flags]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"TMPDIR": output})

    assert [start(batch, f"expected{batch}", "--no-cache").wait() for batch in batches] == [0] * len(batches)
    chance, killed = random.Random(0), 0
    for wave in range(60 if FULL else 6):
        # A small limit keeps them removing each other's entries.
        monkeypatch.setenv("KILN_CACHE_SIZE", "120K" if wave % 2 else "1G")
        if wave % 2 == 0:
            kiln("cache", "clear")
        jobs = [(batch := chance.choice(batches), start(batch, f"{wave}-{slot}")) for slot in range(8)]
        for _, process in chance.sample(jobs, 4):
            time.sleep(chance.random() * 0.08)
            process.kill()
        for slot, (batch, process) in enumerate(jobs):
            assert process.wait() in (0, -signal.SIGKILL)
            killed += process.returncode != 0
            if process.returncode == 0 or Path(f"{wave}-{slot}/m.so").exists():
                assert Path(f"{wave}-{slot}/m.so").read_bytes() == Path(f"expected{batch}/m.so").read_bytes()
    assert killed > 0
    for batch in batches:
        assert start(batch, "last").wait() == 0
        assert Path("last/m.so").read_bytes() == Path(f"expected{batch}/m.so").read_bytes()
