"""`--on ssh://`, with this machine as the board."""

import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_close, kiln, litert
from loopback_board import Board, free_port

HEAD = shutil.which("head")


@pytest.fixture
def board(tmp_path, monkeypatch):
    (tmp_path / "board").mkdir()
    server = Board(tmp_path / "board")
    monkeypatch.setenv("PATH", f"{server.folder / 'bin'}:{os.environ['PATH']}")
    yield server
    server.stop()


def test_one_command_detects_compiles_uploads_and_times(network, board):
    report = json.loads(kiln("bench", "model.tflite", "--on", board.url, "--profile", "--runs", 20, "--json"))
    detected = json.loads(kiln("targets", "--on", "ssh://pi", "--json"))["detected"]
    assert detected["target"] == json.loads(kiln("targets", "--json"))["detected"]["target"]
    assert (report["on"], report["emulated"], report["runs"]) == (board.url, False, 20)
    assert report["target"]["name"] == detected["target"]
    assert report["layers"][0]["nodes"][0]["op"] == "CONV_2D"
    assert report["peak_flops_per_second"] > 0

    uploaded = board.files()
    assert sorted(path.name for path in uploaded) == ["model.so", "runner"]
    assert "matches the reference interpreter" in kiln("verify", "model.tflite", "--on", "ssh://pi")
    assert board.files() == uploaded


def test_a_session_and_a_file_with_an_awkward_name(network, board):
    name = "a 'b' $(touch oops); .so"
    tk.compile("model.tflite", on=board.url).save(name)
    expected = litert(network.build(), network.feeds)
    assert_close(tk.Session(name, threads=2, on=board.url).run(network.feeds).values(), expected)
    kiln("run", name, "--on", board.url, "--input", "image.npy", "-o", "out.npy")
    assert_close([np.load("out.npy")], expected)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="uses this machine's musl")
def test_the_runner_and_the_library_load_on_musl(network, board):

    kiln("run", "model.tflite", "--on", board.url, "--input", "image.npy")
    paths = {path.name: path for path in board.files()}
    create = np.int64([0, 0, 2, 0]).tobytes()
    ran = subprocess.run(
        ["/lib/ld-musl-x86_64.so.1", paths["runner"], paths["model.so"]], input=create, capture_output=True, check=True
    )
    assert ran.stdout.endswith(b"cpu")
    _, _, load_error_size, status, _, instance = np.frombuffer(ran.stdout, np.int64, count=6)
    assert (load_error_size, status) == (0, 0)
    assert instance != 0


def test_the_default_target_has_the_systems_abi(network, board):
    """A Raspberry Pi 4 with a 64-bit kernel and 32-bit programs."""
    board.replace_command("head", f"{HEAD} -c 20 /usr/arm-linux-gnueabihf/lib/libc.so.6")
    lines = ["processor : 0", "Features : fp asimd evtstrm crc32 cpuid", "CPU implementer : 0x41", "CPU part : 0xd08"]
    board.replace_command("grep", "\n".join(f"echo '/proc/cpuinfo:{line}'" for line in lines))
    report = json.loads(kiln("compile", "model.tflite", "--on", board.url, "--json"))
    assert (report["target"]["name"], report["target"]["arch"]) == ("cortex-a72-armhf", "armv7")


def test_a_board_of_another_architecture(network, board):
    other = "rpi4" if os.uname().machine == "x86_64" else "x86-64"
    message = kiln("bench", "model.tflite", "--target", other, "--on", board.url, status=2)
    assert f"the system on {board.url} is {os.uname().machine}" in message
    board.replace_command("head", r"printf '\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\3\0\363\0'")
    assert "an architecture that has no kernels" in kiln("targets", "--on", board.url, status=2)
    assert not board.files()


def test_an_unreachable_board(network, board):
    message = kiln("bench", "model.tflite", "--on", f"ssh://127.0.0.1:{free_port()}", status=2, timeout=60)
    assert "cannot reach the board" in message
    assert "Connection refused" in message
    assert "openssh-client" in kiln("targets", "--on", board.url, status=2, env={"PATH": str(Path.cwd())})


@pytest.mark.parametrize(
    ("upload", "cause"),
    [
        (f'{HEAD} -c 100; exec {HEAD} -c "$2" >/dev/full', "No space left on device"),
        (f"{HEAD} -c 100", "exit status 1"),
    ],
    ids=["full", "cut short"],
)
def test_half_an_upload_is_not_kept(network, board, upload, cause):
    board.replace_command("head", f'[ $# = 3 ] && exec {HEAD} "$@"\n{upload}')
    message = kiln("bench", "model.tflite", "--on", board.url, status=2, timeout=60)
    assert "cannot upload" in message
    assert cause in message
    assert not board.files()


def test_a_damaged_upload_is_replaced(network, board):
    kiln("verify", "model.tflite", "--on", board.url)
    for path in board.files():
        path.write_bytes(path.read_bytes()[:100])
    kiln("verify", "model.tflite", "--on", board.url)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["dropped", "silent"])
def test_a_connection_that_fails_during_a_run(network, board, blow):
    session = tk.Session(tk.compile("model.tflite"), on=board.url)
    session.run(network.feeds)
    runner, server = board.session()
    # The runner stalls, so that the run is under way when the connection goes.
    os.kill(runner, signal.SIGSTOP)
    threading.Timer(0.2, os.kill, [server, blow]).start()
    try:
        for _ in range(2):
            with pytest.raises(tk.Error, match="the connection is lost"):
                session.run(network.feeds)
    finally:
        subprocess.run(["sh", "-c", f"kill -9 {runner} {server}"], capture_output=True, check=False)


@pytest.mark.parametrize(
    "address", ["", "-oProxyCommand=x", "a b", "pi;ls", "$(x)@pi", "pi:0", "pi:22x", "pi/path", "@pi", "[::1"]
)
def test_odd_addresses_are_refused_before_ssh_sees_them(tmp_path, address):
    assert "is not an address" in kiln("targets", "--on", f"ssh://{address}", status=2, env={"PATH": str(tmp_path)})
