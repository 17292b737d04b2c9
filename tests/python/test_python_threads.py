"""Many Python threads at once, and signals during libkiln's work."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_close, litert
from onnx_builder import counting_loop
from tflite_builder import small_network

THREADS = 8
LONG_WORK = "zoo:resnet-50"
FOR_EVER = 2**62


def test_compiles_and_sessions_side_by_side(cache):
    networks = [small_network(seed) for seed in range(THREADS)]
    contents = [network.build() for network in networks]
    images = [network.feeds[0] for network in networks]
    own_answers = [litert(content, [image]) for content, image in zip(contents, images, strict=True)]
    shared_answers = [litert(contents[0], [image])[0] for image in images]
    shared = tk.Session(tk.compile(contents[0], shapes={"image": (None, 8, 8, 3)}), threads=2)
    start = threading.Barrier(THREADS)

    def work(number):
        start.wait()
        own = tk.Session(tk.compile(contents[number]))
        batch = np.concatenate(images[: number + 1])
        out = np.empty((1, 4), np.float32)
        for _ in range(200):
            assert_close(own.run([images[number]], out=[out]).values(), own_answers[number])
            assert_close(shared.run([batch]).values(), [np.concatenate(shared_answers[: number + 1])])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def test_the_process_may_end_while_daemon_threads_run(network):
    script = """
import sys, threading, numpy, tensorkiln as tk
session = tk.Session(tk.compile("model.tflite", shapes={"image": (None, 8, 8, 3)}))
image, started = numpy.load("image.npy"), threading.Semaphore(0)
def run():
    while True:
        session.run([image])
        started.release()
for _ in range(4):
    threading.Thread(target=run, daemon=True).start()
for _ in range(100):
    started.acquire()
sys.exit(7)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (7, "")


@contextlib.contextmanager
def signals_during_work(handler, again=0.0):
    """The timer counts this process's own work, so it goes off inside the call however busy the machine is."""
    earlier = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.03, again)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


class GaveUpError(Exception):
    pass


def test_ctrl_c_ends_a_compile_and_leaves_no_partial_file(cache):
    with pytest.raises(KeyboardInterrupt), signals_during_work(signal.default_int_handler):
        tk.compile(LONG_WORK)
    # A finished compile would have stored its library, with 100 MB of weights.
    assert sum(path.stat().st_size for path in cache.rglob("*")) < 10_000_000
    assert tk.compile(small_network().build()).outputs[0].shape == (1, 4)


def test_handlers_run_during_the_work_and_may_call_tensorkiln(network):
    session = tk.Session(tk.compile("model.tflite"))
    answers = []

    def handler(*_):
        answers.append(session.run(network.feeds)["scores"])
        if len(answers) == 3:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise GaveUpError

    with pytest.raises(GaveUpError), signals_during_work(handler, again=0.03):
        tk.compile(LONG_WORK, cache=False)
    assert_close(answers, litert(network.build(), network.feeds) * 3)


@pytest.mark.parametrize(
    "work",
    [
        lambda: tk.export_tosa(LONG_WORK, "out.tosa"),
        lambda: tk.check(LONG_WORK, html="out.html"),
        lambda: tk.tune(LONG_WORK, "records", budget="1h"),
    ],
    ids=["export", "check", "tune"],
)
def test_ctrl_c_ends_other_work_before_it_writes(tmp_path, monkeypatch, work):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt), signals_during_work(signal.default_int_handler):
        work()
    assert [path.name for path in Path().iterdir() if path.stat().st_size > 0] == []


def test_ctrl_c_at_the_last_moment_keeps_the_old_library(network):
    library = tk.compile("model.tflite")
    Path("m.so").write_text("the old library")
    # Opening a pipe holds the save up until the other thread, which sends the signal first, reads it.
    os.mkfifo("m.h")

    def interrupt_and_read():
        while not list(Path().glob(".*.partial")):
            time.sleep(0.001)
        signal.pthread_kill(threading.get_ident(), signal.SIGVTALRM)
        Path("m.h").read_text()

    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    threading.Thread(target=interrupt_and_read, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        library.save("m.so")
    signal.signal(signal.SIGVTALRM, earlier)
    assert Path("m.so").read_bytes() == b"the old library"


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_loop_and_leaves_the_session_usable(threads):
    session = tk.Session(tk.compile(counting_loop()), threads)
    feeds = {"turns": np.array(FOR_EVER), "start": np.float32([1])}
    for run in (lambda: session.run(feeds), session.bind(feeds).run):
        with pytest.raises(KeyboardInterrupt), signals_during_work(signal.default_int_handler):
            run()
        assert session.run(feeds | {"turns": np.array(5)})["total"] == 6


def test_a_handler_during_a_run_keeps_its_denormals():
    session = tk.Session(tk.compile(counting_loop()))

    def handler(*_):
        raise GaveUpError(sys.float_info.min / 2)

    with pytest.raises(GaveUpError) as caught, signals_during_work(handler):
        session.run({"turns": FOR_EVER, "start": [1]})
    assert caught.value.args[0] > 0


def test_a_handler_that_uses_the_running_stateful_session_is_refused():
    session = tk.Session(tk.compile(counting_loop(), states={"start": "total"}))
    with pytest.raises(tk.Error, match="a session of its own"), signals_during_work(lambda *_: session.reset()):
        session.run({"turns": FOR_EVER})
    session.reset()
    assert session.run({"turns": 5})["doubled"] == 10
