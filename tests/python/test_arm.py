"""Arm targets from the command and from Python, run under qemu."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL, assert_close, kiln, litert
from onnx_builder import GraphBuilder, run_onnxruntime, single_node
from quantized_layers import Scheme, add_convs, add_depthwise_convs, add_fully_connected

CORES = ["rpi2", "rpi3", "rpi5", "graviton3"]


def emulate(model, feeds, on="qemu", **options):
    return list(tk.Session(tk.compile(model, **options), on=on).run(feeds).values())


@pytest.mark.parametrize("target", CORES)
@pytest.mark.parametrize("scheme", [Scheme("int8", "int8", per_channel=True), Scheme("uint8", "uint8")], ids=str)
def test_integers_equal_litert(m, target, scheme):
    content = m.build(*add_convs(m, scheme), *add_depthwise_convs(m, scheme), *add_fully_connected(m, scheme))
    assert_close(emulate(content, m.feeds, target=target), litert(content, m.feeds))


@pytest.mark.parametrize(
    ("target", "cpu"),
    [("rpi2", "cortex-a7"), ("rpi4-armhf", "cortex-a15"), ("rk3588", "cortex-a76"), ("graviton4", "max")],
)
def test_every_verb_runs_on_the_nearest_cpu(network, target, cpu):
    report = json.loads(kiln("verify", "model.tflite", "--target", target, "--on", "qemu", "--threads", 2, "--json"))
    assert (report["on"], report["matches"]) == (f"qemu:{cpu}", True)
    assert report["layers_compared"] >= 3
    kiln("compile", "model.tflite", "--target", target)
    kiln("run", "model.so", "--on", "qemu", "--input", "image.npy", "-o", "out.npy")
    assert_close([np.load("out.npy")], litert(network.build(), network.feeds))
    assert target in kiln("inspect", "model.so")


@pytest.mark.parametrize("target", ["rpi2", "rpi4-armhf"])
def test_float64_extremes_on_armv7(target):
    g = GraphBuilder()
    x, y = map(g.input, np.random.default_rng(0).standard_normal((2, 1, 3, 6, 7)))
    g.feeds[y][0, 0, 0, 0] = g.feeds[x][0, 1, 2, 3] = np.nan
    finite = g.input(np.nan_to_num(g.feeds[x]))
    model = g.model(
        g.node("Max", x, y),
        g.node("Min", x, y),
        g.node("MaxPool", finite, kernel_shape=[3, 3]),
        g.node("ReduceMin", finite, np.int64([3])),
        g.node("Softmax", finite),
    )
    assert_close(emulate(model, g.feeds, target=target), run_onnxruntime(model, g.feeds))


def test_emulated_times_say_so(network):
    flags = ["model.tflite", "--on", "qemu", "--runs", 3]
    report = json.loads(kiln("bench", *flags, "--profile", "--json"))
    assert (report["emulated"], report["runs"], report["target"]["name"]) == (True, 3, "aarch64")
    assert report["layers"][0]["nodes"][0]["op"] == "CONV_2D"
    assert "emulated" in kiln("bench", *flags)
    assert "emulated" in kiln("bench", "model.tflite", *flags)
    assert "emulated" in kiln("bench", *flags, "--csv")


@pytest.mark.parametrize("target", ["rpi2", "rpi4"])
def test_a_session_with_open_shapes_state_and_errors(target):
    table, indices = np.arange(12, dtype=np.float32).reshape(4, 3), np.int64([0, 3])
    model, feeds = single_node("Gather", [table, indices], constants=[0], open_axes=[0])
    (name,) = feeds
    session = tk.Session(tk.compile(model, target=target), threads=2, on="qemu")
    with pytest.raises(tk.Error, match=r"on qemu:cortex-a7.*index is out of range"):
        session.run({name: np.int64([4])})
    lists = [np.arange(count) % 4 for count in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for rows, results in zip(lists, pool.map(lambda rows: session.run([rows]), lists), strict=True):
            assert_close(results.values(), [table[rows]])

    model, feeds = single_node("Add", [np.float32([1, 2]), np.float32([3, 4])])
    library = tk.compile(model, target=target, states={next(iter(feeds)): model.graph.output[0].name})
    counter = tk.Session(library, on="qemu")
    for total in (1, 2, 1):
        assert_close(counter.run([np.float32([1, 1])]).values(), [np.float32([total, total])])
        if total == 2:
            counter.reset()


def test_a_newer_cores_library_is_refused_by_name(network):
    message = kiln("bench", "model.tflite", "--target", "cortex-a76", "--on", "qemu:cortex-a53", status=2)
    assert "this CPU lacks dotprod, which the library needs (it was compiled for cortex-a76)" in message
    assert "lacks dotprod" in kiln("bench", "model.tflite", "--target", "graviton3,rpi5", "--on", "qemu:rpi4", status=2)


@pytest.mark.parametrize(
    ("cpu", "chosen"),
    [
        ("rpi3", "cortex-a53"),
        ("rpi4", "cortex-a72"),
        ("cortex-a57", "cortex-a72"),
        ("graviton2", "rpi5"),
        ("graviton3", "graviton3"),
    ],
)
def test_several_targets_in_one_library(network, m, cpu, chosen):
    content = m.build(*add_convs(m, Scheme("int8", "int8")))
    Path("model.tflite").write_bytes(content)
    flags = ["--target", "cortex-a72,cortex-a53,graviton3,rpi5", "--on", f"qemu:{cpu}"]
    assert (
        json.loads(kiln("bench", "model.tflite", *flags, "--runs", 1, "--profile", "--json"))["target"]["name"]
        == chosen
    )
    assert "matches" in kiln("verify", "model.tflite", *flags)
    assert_close(emulate(content, m.feeds, on=flags[3], target=flags[1]), litert(content, m.feeds))


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="runs x86 code")
def test_targets_share_the_weights_that_they_pack_alike(network):
    alone = tk.compile("model.tflite", target="x86-64").summary
    library = tk.compile("model.tflite", target="x86-64,x86-64-v2,x86-64-v4,-avx512f")
    assert [variant["target"]["name"] for variant in library.summary["variants"]] == [
        "x86-64",
        "x86-64-v2",
        "x86-64-v4,-avx512f",
    ]
    assert_close(tk.Session(library).run(network.feeds).values(), litert(network.build(), network.feeds))
    assert tk.compile("model.tflite", target="x86-64,x86-64-v2").summary["weight_bytes"] <= alone["weight_bytes"]


@pytest.mark.parametrize("target", ["cortex-a55", "rpi5"])
@pytest.mark.parametrize(
    ("op", "shapes", "keywords"),
    [
        ("MatMul", [(13, 5000), (5000, 21)], {"open_axes": [0]}),
        ("MatMul", [(1, 7), (7, 3)], {}),
        ("Conv", [(1, 3, 9, 19), (40, 3, 3, 3)], {"pads": [1] * 4, "strides": [2, 2]}),
        ("Conv", [(2, 70, 5, 9), (17, 70, 3, 3)], {"pads": [1] * 4}),
        ("Conv", [(1, 27, 9, 19), (27, 1, 3, 3)], {"pads": [1] * 4, "group": 27}),
    ],
)
def test_float16_keeps_long_sums_close(target, op, shapes, keywords):
    random = np.random.default_rng(0)
    model, feeds = single_node(
        op, [random.uniform(-0.5, 1, shape).astype(np.float32) for shape in shapes], constants=[1], **keywords
    )
    (got,), (expected,) = emulate(model, feeds, target=target, precision="float16"), run_onnxruntime(model, feeds)
    assert 1e-5 < abs(got - expected).max() / abs(expected).max() < 5e-3


@pytest.mark.parametrize("network_name", ["mobilenet_v2", "squeezenet_v1.1"][: 1 + FULL])
def test_float16_classifiers(network_name):
    model = f"zoo:{network_name}"
    feeds = [np.random.default_rng(0).uniform(-1, 1, (1, 224, 224, 3)).astype(np.float32)]
    expected = list(tk.Session(tk.compile(model)).run(feeds).values())
    assert_close(emulate(model, feeds, target="rpi5", precision="float16"), expected, 2e-2)


@pytest.mark.parametrize("target", ["rpi2", "rpi4"])
def test_libraries_ask_little_of_the_system(network, target):
    kiln("compile", "model.tflite", "--target", target)
    listing = subprocess.run(["readelf", "-hldVAW", "model.so"], capture_output=True, text=True, check=True).stdout
    assert re.findall(r"NEEDED.*\[(.*)\]", listing) == ["libpthread.so.0", "libc.so.6"]
    assert "No version information" in listing
    assert re.search(r"GNU_STACK.* RW ", listing)
    assert set(re.findall(r"LOAD.* (0x\w+)\n", listing)) == {"0x10000"}
    assert ("hard-float ABI" in listing) == (target == "rpi2")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="uses x86's cross libraries")
@pytest.mark.parametrize(("target", "triple"), [("rpi2", "arm-linux-gnueabihf"), ("rpi4", "aarch64-linux-gnu")])
def test_an_archive_links_into_a_program(network, target, triple):
    kiln("compile", "model.tflite", "--target", target, "-o", "model.a")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nfloat x[MODEL_INPUT0_COUNT], y[MODEL_OUTPUT0_COUNT];\n'
        "int main(void) { kiln_instance* it; return !fread(x, sizeof x, 1, stdin) || model_create(NULL, &it) ||\n"
        "  model_run(it, x, y) || !fwrite(y, sizeof y, 1, stdout); }\n"
    )
    subprocess.run(["clang-22", f"--target={triple}", "-fuse-ld=lld-22", "-static", "main.c", "model.a"], check=True)
    ran = subprocess.run(
        [f"qemu-{triple.split('-')[0]}", "a.out"], input=network.feeds[0].tobytes(), capture_output=True, check=True
    )
    assert_close([np.frombuffer(ran.stdout, np.float32).reshape(1, 4)], litert(network.build(), network.feeds))


def test_targets_lists_what_compiles(network):
    report = json.loads(kiln("targets", "--json"))
    assert sum(len(cluster["cores"]) for cluster in report["detected"]["clusters"]) >= len(os.sched_getaffinity(0))
    for known in [*report["cpus"], *report["boards"], {"name": report["detected"]["target"], **report["detected"]}]:
        assert tk.check("model.tflite", target=known["name"])["compiles"]
    assert re.search(r"rpi5 +aarch64 +cortex-a76 +Raspberry Pi 5", kiln("targets"))
    assert re.search(r"emulated\n.*aarch64\n.*cortex-a76\n.*dotprod fullfp16", kiln("targets", "--on", "qemu:rpi5"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "rip4"], "the nearest are 'rpi4'"),
        (["--target", "rpi4,rpi2"], "one library for each architecture"),
        (["--target", "rpi4", "--precision", "float16"], "no float16 products"),
        (["--on", "pi"], "choose from 'local', 'qemu'"),
        (["--on", "qemu:rpi2", "--target", "rpi4"], "compile with --target rpi2"),
        (["--target", "rpi2"], "--on qemu"),
    ],
)
def test_bad_choices(network, flags, message):
    assert message in kiln("bench", "model.tflite", *flags, status=2)


@pytest.mark.parametrize("variable", ["PATH", "QEMU_LD_PREFIX"])
def test_missing_parts_of_qemu_are_named(network, tmp_path, variable):
    message = kiln("bench", "model.tflite", "--target", "rpi2", "--on", "qemu", status=2, env={variable: tmp_path})
    assert "apt-get install qemu-user libc6-armhf-cross" in message


@pytest.mark.parametrize(
    ("target", "on", "chosen"),
    [
        ("host+dotprod", "qemu", "aarch64+dotprod"),
        ("llvm -device=arm_cpu -mcpu=native", "qemu:rpi4", "rpi4"),
        ("native", "qemu:max", "neoverse-v1"),
    ],
)
def test_every_spelling_of_the_host_means_the_place(m, target, on, chosen):
    m.op("TANH", [m.input(m.floats(3))])
    assert tk.compile(m.build(), target=target, on=on).summary["target"]["name"] == chosen
