"""The command as a person meets it: help, hints, completion, colour and progress."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from harness import FULL, KILN, kiln, litert

VERBS = ["inspect", "check", "compile", "run", "bench", "verify", "tune", "targets", "cache", "serve", "completion"]
PATH = f"{KILN.parent}{os.pathsep}{os.environ['PATH']}"


def examples_of(*verb):
    section = kiln(*verb, "--help").partition("Examples:\n")[2].partition("\n\n")[0]
    return [line.strip() for line in section.splitlines() if not line.startswith("  #")]


def test_the_overview_lists_the_verbs():
    overview = kiln("--help")
    assert re.findall(r"^  (\w+)  ", overview, re.MULTILINE) == VERBS
    assert overview == kiln("help") == kiln(status=2)
    assert kiln("help", "run") == kiln("run", "-h")


@pytest.mark.parametrize("verb", [[], *([verb] for verb in VERBS)], ids=["overview", *VERBS])
def test_the_examples_in_the_help_work(network, cache, verb):
    assert max(map(len, kiln(*verb, "--help").splitlines())) <= 80
    Image.new("RGB", (9, 9)).save("photo.jpg")
    Path("labels.txt").write_text("ant\nbee\ncat\ndog\n")
    Path("jobs.jsonl").touch()
    shutil.copy("image.npy", "x.npy")
    np.savez("in.npz", *network.feeds)
    np.savez("out.npz", *litert(network.build(), network.feeds))
    with tarfile.open("models.tgz", "w:gz") as archive:
        for name in ("small.tflite", "large.tflite"):
            archive.add("model.tflite", name)
    examples = examples_of(*verb)
    assert any(f"kiln {''.join(verb)}" in example for example in examples)
    for example in examples:
        if "model.so" in example:
            kiln("compile", "model.tflite")
        # Those that need a board or another shell are tested as far as they can be, and long ones are cut short.
        example = re.sub(r"ssh://\S+", "local", example).replace("--budget 2m", "--budget 0.1s")
        example = re.sub(r"source <\((.*zsh)\)|(.*) \| source", r"\1\2", example)
        example = example if FULL else re.sub(r"zoo:\S+", "model.tflite", example)
        result = subprocess.run(["bash", "-c", example], env=os.environ | {"PATH": PATH}, capture_output=True)
        assert (result.returncode, result.stderr) == (int("PRO-INT" in example), b""), example


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("complie model.tflite", "the nearest are 'compile', "),
        ("cache", "usage: kiln cache info|clear"),
        ("model.tflite", "a verb comes first, as in `kiln check model.tflite`"),
        ("--json targets", "a verb comes first, and its flags after it"),
        ("compile model.tflite --taget=rpi4", "the nearest are '--target', "),
        ("compile model.tflite --labels x", "--labels is a flag of `kiln run`"),
        ("compile model.tflite net.so", "an output is named with -o"),
        ("run model.tflite image.npy", "each input needs its own --input"),
    ],
)
def test_hints(network, command, hint):
    assert hint in kiln(*command.split(), status=2).splitlines()[1]


@pytest.mark.parametrize("words", ["--shape [2, 5, 7, 3]", "--shape=image=[2, 5, 7, 3]"])
def test_a_shape_that_the_shell_has_split(network, words):
    assert json.loads(kiln("inspect", *words.split(), "model.tflite", "--json"))["inputs"][0]["shape"] == [2, 5, 7, 3]


def on_terminal(command, streams=("stdout", "stderr"), typed="", **variables):
    """What a terminal receives that is given these of the command's streams."""
    reader, terminal = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    ends = {name: terminal if name in streams else subprocess.DEVNULL for name in ("stdin", "stdout", "stderr")}
    shown = b""
    with subprocess.Popen(command, env=environment | {"TERM": "xterm"} | variables, start_new_session=True, **ends):
        os.close(terminal)
        os.write(reader, typed.encode())
        with contextlib.suppress(OSError):  # How Linux says that the other end is closed.
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    return shown.decode()


@pytest.mark.parametrize(
    ("command", "stream", "painted"),
    [
        ("check model.tflite", "stdout", "\x1b[32mmodel.tflite compiles.\x1b[0m"),
        ("verify model.tflite -i image.npy --expect image.npy", "stdout", "\x1b[31mmodel.tflite differs"),
        ("check absent", "stderr", "\x1b[31mkiln:\x1b[0m absent"),
        ("run --help", "stdout", "\x1b[1mUsage:\x1b[0m"),
    ],
)
def test_colour_is_for_terminals_that_want_it(network, command, stream, painted):
    command = [KILN, *command.split()]
    assert painted in on_terminal(command, [stream])
    assert "\x1b" not in on_terminal(command, NO_COLOR="1") + on_terminal(command, TERM="dumb")
    piped = subprocess.run(command, capture_output=True, env=os.environ | {"TERM": "xterm"})
    assert not re.search(b"[\x1b\r]", piped.stdout + piped.stderr)


def test_json_is_never_coloured(network):
    assert json.loads(on_terminal([KILN, "check", "model.tflite", "--json"], ["stdout"]))["compiles"]


@pytest.mark.parametrize(
    ("command", "stage"),
    [
        ("verify model.tflite", "verifying"),
        ("bench model.tflite model.tflite --runs 1", "measuring: model 2 of 2"),
        ("run model.tflite", "translating and optimising"),
    ],
)
def test_progress_is_wiped_out_before_anything_else_is_said(network, command, stage):
    first_line = on_terminal([KILN, *command.split()]).partition("\r\n")[0]
    *progress, blanks, _ = first_line.split("\r")
    assert stage in progress
    assert blanks == " " * len(progress[-1])


COMPLETIONS = {
    "insp\t": "inspect",
    "compile --tar\t": "compile --target",
    "run --lab\t": "run --labels",
    "compile --emit as\t": "compile --emit asm",
    "compile --emit=pl\t": "compile --emit=plan",
    "bench --target cortex-a53\t": "bench --target cortex-a53",
    "bench --target ho\t": "bench --target host",
    "check --target x86-64-v3,aar\t": "check --target x86-64-v3,aarch64",
    "check --disable-pass wino\t": "check --disable-pass winograd",
    "cache cl\t": "cache clear",
    "check --json mod\t": "check --json model.tflite",
    "check zoo:ince\t": "check zoo:inception_v3",
    "run -i ima\t": "run -i image.npy",
    "run --input x=ima\t": "run --input x=image.npy",
    "run --labels mes\t": "run --labels 'mes classes.txt'",
    "run --threads mod\t": "run --threads mod",
    "compile --dump-passes m\t": "compile --dump-passes made",
}


def assert_completes(command, start, completions):
    """Types into a real shell, whose `kiln` then writes down the words that it gets."""
    Path("mes classes.txt").touch()
    Path("made").mkdir()
    recorder = 'kiln() { printf "%s|" "$@" >> got; echo >> got; }'
    typed = "".join(f"{line}\n" for line in [start, recorder, *(f"kiln {keys}" for keys in completions), "exit"])
    on_terminal(command, ["stdin", "stdout", "stderr"], typed, PATH=PATH, HOME=str(Path.cwd()), INPUTRC=os.devnull)
    got = [line.rstrip("|/,").split("|") for line in Path("got").read_text().splitlines()]
    assert got == [shlex.split(line) for line in completions.values()]


def test_completion_in_bash(network):
    assert_completes(["bash", "--norc", "-i"], "source <(kiln completion bash)", COMPLETIONS)


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_completion_in_zsh(network):
    assert_completes(["zsh", "-fi"], "autoload compinit; compinit -uD; source <(kiln completion zsh)", COMPLETIONS)


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_completion_in_fish(network):
    def offered(line):
        script = f"kiln completion fish | source; complete -C 'kiln {line}'"
        environment = os.environ | {"PATH": PATH, "HOME": str(Path.cwd())}
        text = subprocess.check_output(["fish", "--no-config", "-c", script], env=environment, text=True)
        return {choice.partition("\t")[0] for choice in text.splitlines()}

    assert offered("") == set(VERBS)
    assert offered("run --lab") == {"--labels"}
    assert offered("compile --emit ") == {"ir", "plan", "llvm", "asm", "tosa"}
    assert "rpi4" in offered("compile --target rp")
    assert offered("check model.") == {"model.tflite"}
    assert offered("targets mod") == set()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_every_flag_and_target_is_in_the_script(shell):
    known = json.loads(kiln("targets", "--json"))
    names = {target["name"] for target in known["cpus"] + known["boards"]}
    flags = {flag for verb in VERBS for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", kiln(verb, "-h"), re.MULTILINE)}
    assert len(flags) > 40
    assert names | flags <= set(re.findall(r"[\w.-]+", kiln("completion", shell).replace(" -l ", " --")))
