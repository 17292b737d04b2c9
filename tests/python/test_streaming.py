"""A C program that streams a stateful model makes no system call from its first frame to its last."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import assert_close, kiln
from litert_runs import convert_signatures, litert_series
from test_c_interface import STRICT_C99, output_of

WIDTH = 64


def streaming_model(m, with_loop):
    weights = m.floats(WIDTH, WIDTH) / 16
    module = tf.Module()
    module.hidden = tf.Variable(m.floats(1, WIDTH))

    def step(frame):
        hidden = tf.tanh((module.hidden + frame) @ weights)
        if with_loop:
            # The number of passes differs from frame to frame.
            body = lambda i, x: (i + 1, tf.tanh(x @ weights + hidden))  # noqa: E731
            hidden = tf.while_loop(lambda i, _: i < frame[0, 0], body, (0.0, hidden))[1]
        return {"hidden": module.hidden.assign(hidden)}

    return convert_signatures(module, step=(step, tf.TensorSpec([1, WIDTH], name="frame")))


@pytest.mark.parametrize("executor", ["static", "dynamic"])
def test_no_system_call_between_frames(m, tmp_path, monkeypatch, executor):
    monkeypatch.chdir(tmp_path)
    content = streaming_model(m, with_loop=executor == "dynamic")
    Path("model.tflite").write_bytes(content)
    kiln("compile", "model.tflite", "--executor", executor)
    output_of(*STRICT_C99, Path(__file__).with_name("stream.c"), "model.so", "-Wl,-rpath,$ORIGIN")

    printed = output_of("strace", "-f", "-o", "calls.txt", "./a.out")
    calls = Path("calls.txt").read_text().splitlines()
    first, last = (number for number, call in enumerate(calls) if "getppid(" in call)
    assert calls[first + 1 : last] == []

    frames = [[np.float32([(number + np.arange(WIDTH)) % 7])] for number in range(1000)]
    assert_close([np.float32([printed.split()])], list(litert_series(content, frames))[-1])
