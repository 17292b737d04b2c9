"""A signal ends the command, and leaves nothing behind."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import KILN


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, "the command ended before it could be interrupted"
        time.sleep(0.001)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_a_library_is_written(network, number):
    # Opening a pipe that nobody reads holds the command up, after it has begun the library.
    os.mkfifo("m.h")
    Path("m.so").write_text("the old library")
    Path("temporary").mkdir()
    before = set(Path().rglob("*"))
    process = subprocess.Popen(
        [KILN, "compile", "model.tflite", "-o", "m.so"],
        env=os.environ | {"TMPDIR": "temporary"},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    wait_for(lambda: list(Path().glob(".*.partial")), process)
    process.send_signal(number)
    assert process.wait() == -number
    assert set(Path().rglob("*")) == before
    assert Path("m.so").read_text() == "the old library"


def test_a_signal_removes_a_temporary_folder(network):
    Path("temporary").mkdir()
    process = subprocess.Popen(
        [KILN, "bench", "model.tflite", "--target", "rpi4", "--on", "qemu", "--seconds", "1000"],
        env=os.environ | {"TMPDIR": str(Path("temporary").resolve())},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text, process)
    assert list(Path("temporary").rglob("*"))
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert not list(Path("temporary").rglob("*"))


def test_an_ignored_signal_stays_ignored(network):
    os.mkfifo("m.h")
    process = subprocess.Popen(
        [KILN, "compile", "model.tflite", "-o", "m.so"], preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    wait_for(lambda: list(Path().glob(".*.partial")), process)
    process.send_signal(signal.SIGHUP)
    assert "m_run" in Path("m.h").read_text()
    assert process.wait() == 0
