"""`tensorkiln.serve.Client`, and the job that compiles a whole model."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_close, litert
from job_client import relu, single
from tensorkiln.serve import Client


def test_models_compile_side_by_side(network):
    expected = litert(network.build(), network.feeds)
    with Client(workers=2) as client:
        jobs = [client.submit_model("model.tflite", "a.so"), client.submit_model("model.tflite", "b.so", opt_level=0)]
        jobs.append(client.submit("CompileModel", {"version": 1, "model": "model.tflite", "fusion_op_name": "net"}))
        results = [json.loads(client.wait(job).result) for job in jobs]
    assert [result["library"] for result in results] == [
        str(Path(p).absolute()) for p in ("a.so", "b.so", client.library("net"))
    ]
    for result in results:
        assert hashlib.sha256(Path(result["library"]).read_bytes()).hexdigest() == result["sha256"]
        assert_close(list(tk.Session(result["library"]).run(network.feeds).values()), expected)
    Path("direct").mkdir()
    tk.compile("model.tflite", opt_level=0).save("direct/b.so")
    assert Path("direct/b.so").read_bytes() == Path("b.so").read_bytes()


def test_options_and_the_target_reach_the_model(network):
    with Client(target="rpi4") as client:
        client.wait(client.submit_model("model.tflite", "pi.so", prefix="tiny"))
        client.wait(client.submit_model("model.tflite", "cut.so", target="host", outputs=["logits"]))
    assert Path("pi.so").read_bytes()[18:20] == bytes([183, 0])  # ELF's number for AArch64.
    assert "tiny_run" in Path("pi.h").read_text()
    assert [port.name for port in tk.Session("cut.so").outputs] == ["logits"]


def test_threads_share_a_client(tmp_path):
    def compile_and_run(extent):
        client.run("Compile", {"fusion_op_name": f"relu{extent}", "op_list": [relu(extent)]})
        x = np.arange(extent, dtype="float32") - 1
        np.testing.assert_array_equal(tk.Session(client.library(f"relu{extent}")).run([x])["y"], np.maximum(x, 0))

    with Client(tmp_path, cache=False) as client, ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(compile_and_run, range(1, 5)))) == 4


def test_failures_are_errors(network):
    os.mkfifo("pipe")
    Path("model.so").write_bytes(network.build())
    with pytest.raises(tk.Error, match="unknown CPU"):
        Client(target="z80")
    with Client() as client:
        for arguments, options, cause in [
            (("absent.onnx", "m.so"), {}, "absent.onnx: cannot read it"),
            (("model.tflite", "m.txt"), {}, r"must end in \.so"),
            (("model.tflite", "m.so"), {"opt_levle": 1}, "there is no option 'opt_levle'"),
            (("model.so", "model.so"), {}, "would replace the model"),
            ((b"bytes", "m.so"), {}, "the server needs the model's path"),
        ]:
            with pytest.raises(tk.Error, match=cause):
                client.wait(client.submit_model(*arguments, **options))
        with pytest.raises(tk.UnsupportedError, match="'Frobnicate' is not known"):
            client.run("Compile", {"fusion_op_name": "f", "op_list": [single("Frobnicate", [], [])]})
        with pytest.raises(tk.Error, match="bytes long"):
            client.submit("Compile", {"fusion_op_name": "x" * 2**24})
        with pytest.raises(tk.Error, match="must be JSON"):
            client.submit("Compile", {"op_list": {1}})
        with pytest.raises(tk.Error, match="has sent no job 999"):
            client.query(999)
        endless = client.submit_model("pipe", "m.so")
        with pytest.raises(tk.Error, match="still running"):
            client.wait(endless, timeout=0.01)
        client._server.kill()
        with pytest.raises(tk.Error, match="the server has ended, with status -9"):
            client.wait(endless)
    with pytest.raises(tk.Error, match="the client is closed"):
        client.query(0)
    assert not Path("m.so").exists()
