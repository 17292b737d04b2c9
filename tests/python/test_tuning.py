"""`kiln tune` and its records. Which candidate wins is up to the clock, so nothing here depends on it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import KILN, kiln
from loopback_board import Board
from onnx_builder import GraphBuilder
from tuning_cases import Network, candidates, read_records

ONE_ROUND = ["--budget", "0.001s"]
# As the first release wrote them. They must keep their meaning.
STORED_RECORDS = """\
{"kiln_records":1,"cpu":"x86_64 x86-64-v3 avx2","threads":1,"decision":"algorithm of convolution 1x10x10x32, window 3x3, depth 16","choice":"winograd 2x4","kept":true,"speedup":1.1}
{"kiln_records":1,"cpu":"x86_64 x86-64-v3 avx2","threads":1,"decision":"tile of contraction float32 1x100x48, window 1x1 by 1x1, depth 32, pixels 32 apart, 3 operands","choice":"2x5","kept":false,"speedup":0.9}
{"kiln_records":1,"cpu":"x86_64 x86-64-v3 avx2","threads":1,"decision":"tile of contraction float32 1x100x48, window 1x1 by 1x1, depth 32, pixels 32 apart, 3 operands","choice":"7x1","kept":true,"speedup":1.2}
{"kiln_records":1,"cpu":"x86_64 x86-64-v3 avx2","threads":1,"decision":"unroll of contraction float32 1x100x48, window 1x1 by 1x1, depth 32, pixels 32 apart, 3 operands, tile 7x1","choice":"8","kept":true,"speedup":1.05}
"""  # noqa: E501


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Network()


def plan(*flags):
    return kiln("compile", "net.onnx", "--emit", "plan", "--target", "x86-64-v3", *flags)


def test_stored_records_change_the_plan_and_the_last_one_holds(net):
    Path("r").write_text(STORED_RECORDS)
    marks = ["1 vectors of 8 by 7 pixels, unroll 8", "y(5 tiles of 2, taps 3, pad 0) x(3 tiles of 4"]
    assert [mark in plan() for mark in marks] == [False, False]
    assert [mark in plan("--records", "r") for mark in marks] == [True, True]
    withdrawn = [json.dumps(it | {"choice": "default"}) + "\n" for it in read_records("r") if it["kept"]]
    Path("later").write_text("".join(withdrawn))
    assert plan("--records", "r", "--records", "later") == plan()


def test_records_are_part_of_a_librarys_key(net, cache):
    Path("r").write_text(STORED_RECORDS)
    cached = [tk.compile("net.onnx", target="x86-64-v3", records=it).report["cached"] for it in (None, "r", "r")]
    assert cached == [False, False, True]


def test_records_for_another_cpu_are_ignored_with_a_notice(net):
    Path("r").write_text(STORED_RECORDS)
    command = [KILN, "compile", "net.onnx", "--target", "rpi4", "--emit", "plan"]
    result = subprocess.run([*command, "--records", "r"], capture_output=True, text=True, check=True)
    assert "r: ignoring 4 records for another CPU, 'x86_64 x86-64-v3 avx2'; this is for 'aarch64" in result.stderr
    assert result.stdout == subprocess.check_output(command, text=True)
    with pytest.warns(UserWarning, match="another CPU"):
        tk.compile("net.onnx", target="rpi4", records="r")


def test_tuning_resumes_after_being_killed_and_after_a_torn_record(net):
    with subprocess.Popen([KILN, "tune", "net.onnx", "--budget", "1h"], stdout=subprocess.DEVNULL) as process:
        path = Path("net.records.jsonl")
        while process.poll() is None and not (path.exists() and path.stat().st_size):
            time.sleep(0.02)
        process.kill()
    whole = path.read_text()
    path.write_text(whole + whole[:50])
    net.assert_right(tk.compile("net.onnx", records=path))

    report = json.loads(kiln("tune", "net.onnx", *ONE_ROUND, "--json"))
    assert path.read_text().startswith(whole)
    assert len(set(candidates(path))) == len(candidates(path)) == whole.count("\n") + report["candidates"]
    assert (report["candidates"] > 0, report["wrong"], report["speedup"] >= 1) == (True, 0, True)
    net.assert_right(tk.compile("net.onnx", records=path))


def test_choices_that_make_the_model_slower_are_withdrawn(net):
    kiln("tune", "net.onnx", *ONE_ROUND, "--records", "r", "--strict")
    first = read_records("r")[0]
    # A tile of one sum waits for every product, and takes several times as long.
    layers = ["10x10x32, window 3x3 by 1x1, depth 16, pixels 16", "1x100x48, window 1x1 by 1x1, depth 32, pixels 32"]
    names = [f"tile of contraction float32 {layer} apart, 3 operands" for layer in layers]
    Path("r").write_text(
        "".join(json.dumps(first | {"decision": it, "choice": "1x1", "kept": True}) + "\n" for it in names)
    )
    command = ["compile", "net.onnx", "--strict", "--emit", "plan"]
    assert kiln(*command, "--records", "r") != kiln(*command)
    assert "no choice makes the model faster" in kiln("tune", "net.onnx", "--budget", 0, "--records", "r", "--strict")
    assert kiln(*command, "--records", "r") == kiln(*command)

    Path("r").write_text("".join(json.dumps(it | {"threads": 2}) + "\n" for it in read_records("r")[:2]))
    kiln("tune", "net.onnx", "--budget", 0, "--records", "r", "--strict")
    assert [it["choice"] for it in read_records("r")] == ["1x1", "1x1"]


def test_a_candidate_whose_results_differ_is_ruled_out(tmp_path):
    # The difference of two equal sums is exactly zero until one of them is rounded in another way.
    random, g = np.random.default_rng(0), GraphBuilder()
    x = g.node("Transpose", g.input(random.standard_normal((1, 12, 12, 16), np.float32)), perm=[0, 3, 1, 2])
    weights = random.standard_normal((32, 16, 3, 3), np.float32)
    strided = g.node("Conv", x, weights, strides=[2, 2])
    every_other = g.node("Slice", g.node("Conv", x, weights), *np.int64([[0, 0], [10, 10], [2, 3], [2, 2]]))
    model = g.model(g.node("Mul", g.node("Sub", strided, every_other), np.float32(1e6)))
    assert tk.tune(model, tmp_path / "r", budget=0.001)["wrong"] == 1
    assert [(it["kept"], it["speedup"]) for it in read_records(tmp_path / "r")] == [(False, 0)]


def test_python_tunes_with_given_inputs_and_stops_when_told(net):
    def stop(seconds, measured, kept):
        assert seconds > 0
        assert measured > 0
        raise KeyboardInterrupt

    options = {"shapes": {"x": [1, 16, None, None]}}
    with pytest.raises(KeyboardInterrupt):
        tk.tune("net.onnx", "r", budget="1h", threads=2, feeds=net.feeds, progress=stop, **options)
    assert {it["threads"] for it in read_records("r")} == {2}
    net.assert_right(tk.compile("net.onnx", records="r", **options))


def test_tuning_on_a_board(net, tmp_path, monkeypatch):
    (tmp_path / "board").mkdir()
    board = Board(tmp_path / "board")
    monkeypatch.setenv("PATH", f"{board.folder / 'bin'}:{os.environ['PATH']}")
    try:
        assert json.loads(kiln("tune", "net.onnx", *ONE_ROUND, "--on", board.url, "--records", "r", "--json"))[
            "candidates"
        ]
        assert [path.name for path in board.files()].count("model.so") > 1
        library = tk.compile("net.onnx", on=board.url, records="r")
    finally:
        board.stop()
    assert library.report["notices"] == []
    net.assert_right(library)


def test_a_full_disk_costs_no_record(tmp_path):
    (tmp_path / "r").write_text(STORED_RECORDS)
    script = (
        "import resource, signal, sys; from tensorkiln import _native; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "text = open('r', 'rb').read(); resource.setrlimit(resource.RLIMIT_FSIZE, (len(text) + 30,) * 2);"
        "_native.append_records(b'r', text)"
    )
    result = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "r: cannot write it" in result.stderr
    assert (tmp_path / "r").read_text() == STORED_RECORDS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("my notes", "r, line 1: this is not a tuning record"),
        ("\0\0 a binary file", "r, line 1: this is not a tuning record"),
        ('{"kiln_records":' + "[" * 200_000 + "]" * 200_000 + "}\n", "r, line 1: this is not a tuning record"),
        (STORED_RECORDS[:40] + "\n" + STORED_RECORDS, "r, line 1: this is not a tuning record"),
        (STORED_RECORDS + '{"kiln_records":2}\n', "r, line 5: the record is of version 2"),
        (STORED_RECORDS.replace('"7x1"', "7"), "r, line 3: the record's 'choice' is missing or damaged"),
    ],
    ids=["text", "binary", "deep", "torn early", "newer", "wrong type"],
)
def test_a_bad_file_of_records_is_refused_and_left_alone(net, content, words):
    Path("r").write_text(content)
    for verb in ("compile", "tune"):
        assert words in kiln(verb, "net.onnx", "--records", "r", status=2)
    assert Path("r").read_text() == content


def test_bad_requests(net):
    for flags, words in {
        ("--budget", "soon"): "'soon' is not a time",
        ("--on", "qemu"): "times under emulation say nothing",
        ("--target", "x86-64,x86-64-v3"): "one target at a time",
        ("--records", "net.onnx"): "this is the model",
        ("--records", "absent/r"): "absent/r: cannot write it",
    }.items():
        assert words in kiln("tune", "net.onnx", *flags, status=2)
    assert "absent: cannot read it" in kiln("compile", "net.onnx", "--records", "absent", status=2)
    for keywords in ({"budget": -1}, {"threads": 0}, {"executor": 3}, {"colour": "red"}):
        with pytest.raises(tk.Error, match=next(iter(keywords))):
            tk.tune("net.onnx", "r", **keywords)
