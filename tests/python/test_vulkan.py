"""`--offload vulkan` as users meet it, on Mesa's lavapipe. tests/cpp/vulkan_test.cpp tries the shaders."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tensorkiln as tk
from harness import FULL, KILN, SHARED_MODELS, assert_close, kiln, litert
from onnx_builder import GraphBuilder
from tflite_builder import options

MACHINE = os.uname().machine
pytestmark = pytest.mark.filterwarnings("ignore:.*nothing of it runs on the device")
FORCED = {"offload": "vulkan:force"}
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


@pytest.fixture(autouse=True)
def lavapipe(monkeypatch, capfd):
    """The validation layer writes on standard output, where it must find nothing to say."""
    monkeypatch.setenv("VK_ICD_FILENAMES", f"/usr/share/vulkan/icd.d/lvp_icd.{MACHINE}.json")
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    monkeypatch.setenv("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")
    monkeypatch.setenv("KILN_VISIBLE_DEVICES", "0")
    yield
    assert capfd.readouterr().out == ""


@pytest.fixture(scope="module")
def faulty_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    source = Path(__file__).with_name("faulty_vulkan.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "libvulkan.so.1"], check=True)
    return folder


@pytest.fixture
def faulty(faulty_folder, monkeypatch):
    """New processes get the loader of faulty_vulkan.c."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(faulty_folder))
    monkeypatch.setenv("REAL_LOADER", f"/usr/lib/{MACHINE}-linux-gnu/libvulkan.so.1")


@pytest.fixture
def saved(network):
    """model.so, and LiteRT's answer to image.npy in expected.npy."""
    tk.compile("model.tflite", **FORCED).save("model.so")
    np.save("expected.npy", litert(network.build(), network.feeds)[0])
    return network


def in_new_process(body):
    """What the script prints. In it, `check(session)` compares a run with LiteRT's."""
    start = """import os, numpy as np, tensorkiln as tk
def check(session):
    np.testing.assert_allclose(session.run([np.load("image.npy")])["scores"], np.load("expected.npy"), atol=1e-5)
"""
    result = subprocess.run([sys.executable, "-c", start + body], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_runs_as_onnx_runtime(g, *outputs, **choices):
    content = g.model(*outputs).SerializeToString()
    library = tk.compile(content, **choices)
    session = tk.Session(library)
    assert_close(list(session.run(g.feeds).values()), onnxruntime.InferenceSession(content).run(None, g.feeds), 1e-4)
    assert session.device.startswith("llvmpipe") == (library.partitions.count > 0)
    assert session.fallback_reason is None
    return library.partitions


def reasons(partitions):
    return {operator.op: reason for operator, reason in partitions.left.items()}


def test_a_network_is_one_partition_that_runs_again_and_again(network):
    library = tk.compile("model.tflite", **FORCED)
    assert (library.partitions.count, library.partitions.left, library.partitions.device_share) == (1, {}, 1)
    session = tk.Session(library)
    assert session.device.startswith("llvmpipe")
    feeds = [[floats(1, 8, 8, 3)] for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for feed, results in zip(feeds, pool.map(session.run, feeds), strict=True):
            assert_close(list(results.values()), litert(network.build(), feed))


def test_the_validation_layer_would_see_a_missing_barrier(saved, faulty, monkeypatch):
    monkeypatch.setenv("NO_BARRIERS", "1")
    assert "SYNC-HAZARD" in in_new_process('tk.Session("model.so")')


@pytest.mark.parametrize("executor", ["static", "dynamic"])
def test_other_operators_run_on_the_cpu_between_partitions(executor):
    g = GraphBuilder()
    first = g.node("Relu", g.node("MatMul", g.input(floats(3, 8)), floats(8, 9)))
    last = g.node("Add", g.node("MatMul", g.node("CumSum", first, np.array(1)), floats(9, 9)), first)
    partitions = assert_runs_as_onnx_runtime(g, last, executor=executor, **FORCED)
    assert (partitions.count, reasons(partitions)) == (2, {"CumSum": "Vulkan does not take this operator"})


def test_an_encoder_is_one_partition_after_its_lookups():
    g = GraphBuilder()
    words = g.node("Gather", floats(50, 16), g.input(rng.integers(0, 50, (1, 6))))
    kept = g.node("Cast", g.input(np.array([[1, 1, 1, 1, 0, 0]])), to=9)
    x = g.node("LayerNormalization", words, floats(16), floats(16))
    scores = g.node("Where", kept, g.node("MatMul", x, g.node("Transpose", x, perm=[0, 2, 1])), np.float32(-np.inf))
    y = g.node("Gelu", g.node("MatMul", g.node("Softmax", scores), x))
    partitions = assert_runs_as_onnx_runtime(g, y, **FORCED)
    assert partitions.count == 1
    assert set(reasons(partitions)) == {"Gather", "Cast"}


def test_small_regions_stay_unless_forced():
    small, large = GraphBuilder(), GraphBuilder()
    partitions = assert_runs_as_onnx_runtime(
        small, small.node("Conv", small.input(floats(1, 4, 9, 9)), floats(4, 4, 3, 3)), offload="vulkan"
    )
    assert (partitions.count, reasons(partitions)) == (0, {"Conv": "its region is too small to repay the copies"})
    result = large.node("Conv", large.input(floats(1, 64, 18, 18)), floats(64, 64, 3, 3))
    assert assert_runs_as_onnx_runtime(large, result, offload="vulkan").count == 1


def test_it_is_said_when_nothing_is_offloaded(network):
    for _ in range(2):  # The second comes from the cache.
        (notice,) = tk.compile("model.tflite", offload="vulkan").report["notices"]
        assert "nothing of it runs on the device" in notice
        assert "too small to repay the copies" in notice
    assert "leave :require out" in kiln("compile", "model.tflite", "--offload", "vulkan:require", status=2)
    assert not Path("model.so").exists()


def test_what_the_shaders_cannot_do_says_why():
    g = GraphBuilder()
    x = g.input(floats(4))
    outputs = [
        g.node("Tanh", g.input(floats(3), open_axes=True)),
        g.node("Cast", g.node("Exp", x), to=6),
        g.node("Neg", g.input(np.arange(3))),
        g.node("ReduceMax", g.input(floats(2**20 + 1))),
    ]
    left = reasons(assert_runs_as_onnx_runtime(g, *outputs, **FORCED))
    assert "known only at run time; fix them with --shape" in left["Tanh"]
    assert "becomes an integer" in left["Exp"]
    assert "works on int64" in left["Neg"]
    assert "too many for a workgroup" in left["ReduceMax"]


def test_a_tensor_beyond_every_devices_limit_stays_on_the_cpu():
    g = GraphBuilder()
    result = g.node("Sigmoid", g.input(np.zeros(1, np.float32), shape=[2**25 + 1]))
    partitions = tk.compile(g.model(result).SerializeToString(), **FORCED).partitions
    assert "over 128 MiB" in reasons(partitions)["Sigmoid"]


@pytest.mark.skipif(not FULL, reason="moves a gigabyte")
def test_tensors_that_need_a_binding_each_and_more_workgroups_than_one_axis_has():
    g = GraphBuilder()
    a, b = (g.input(floats(2**25 - 1)) for _ in range(2))
    assert assert_runs_as_onnx_runtime(g, g.node("Sub", a, b), **FORCED).count == 1


def test_integer_models_stay_exact(m):
    x = m.input(m.floats(1, 4000))
    m.quantize(m.op("QUANTIZE", [m.op("DIV", [x, m.floats(4000)], options("Div"))], dtype="int8"), 0.013, 3)
    library = tk.compile(content := m.build(), **FORCED)
    assert library.partitions.count == 0
    assert_close(list(tk.Session(library).run(m.feeds).values()), litert(content, m.feeds))


def test_state_passes_through_partitions():
    g = GraphBuilder()
    total = g.node("Add", g.input(np.zeros(3, np.float32), "past"), g.input(np.ones(3, np.float32), "step"))
    content = g.model(total, g.node("Neg", total, outputs=["out"])).SerializeToString()
    session = tk.Session(tk.compile(content, states={"past": total}, **FORCED))
    assert session.device != "cpu"
    assert [session.run({"step": g.feeds["step"]})["out"][0] for _ in range(3)] == [-1, -2, -3]


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("KILN_VISIBLE_DEVICES", "-1", "KILN_VISIBLE_DEVICES names no device"),
        ("KILN_VISIBLE_DEVICES", "1,0", "KILN_VISIBLE_DEVICES names no device"),
        ("KILN_VISIBLE_DEVICES", None, "no GPU has Vulkan 1.1"),
        ("VK_ICD_FILENAMES", "/absent.json", "no GPU has Vulkan 1.1"),
    ],
)
def test_without_a_device(saved, monkeypatch, variable, value, reason):
    monkeypatch.delenv(variable) if value is None else monkeypatch.setenv(variable, value)
    session = tk.Session("model.so", threads=2)
    assert session.device == "cpu"
    assert reason in session.fallback_reason
    assert_close(list(session.run(saved.feeds).values()), [np.load("expected.npy")])
    with pytest.raises(tk.Error, match=reason):
        tk.Session(tk.compile("model.tflite", offload="vulkan:force:require"))


@pytest.mark.parametrize("target", ["rpi4,rpi5", "rpi2"])
@pytest.mark.skipif(MACHINE != "x86_64", reason="an emulated system would find this machine's loader")
def test_without_a_loader(saved, target):
    session = tk.Session(tk.compile("model.tflite", target=target, **FORCED), on="qemu")
    assert session.device == "cpu"
    assert "libvulkan.so.1, is absent" in session.fallback_reason
    assert_close(list(session.run(saved.feeds).values()), [np.load("expected.npy")])


def test_choosing_among_devices(saved, faulty, monkeypatch):
    monkeypatch.setenv("FAKE_TYPES", "4x122")  # Software, too old, integrated, and two discrete.
    settings = {"0": "A", "2,3": "C", " 4 , 2": "E", "1,2": "C", "1,9,2": "cpu", "": "cpu", "gpu": "cpu", "2x": "cpu"}
    script = f"""
for setting in {list(settings)}:
    os.environ["KILN_VISIBLE_DEVICES"] = setting
    print(tk.Session("model.so").device)
del os.environ["KILN_VISIBLE_DEVICES"]
for types in ["4x122", "431", "4x"]:
    os.environ["FAKE_TYPES"] = types
    print(tk.Session("model.so").device)
"""
    assert in_new_process(script).split() == [*settings.values(), "D", "B", "cpu"]
    monkeypatch.delenv("KILN_VISIBLE_DEVICES")
    devices = json.loads(kiln("targets", "--json"))["devices"]
    assert [(one["index"], one["name"], one["kind"], one["usable"], one["chosen"]) for one in devices[:4]] == [
        (0, "A", "software", True, False),
        (1, "B", "discrete", False, False),
        (2, "C", "integrated", True, False),
        (3, "D", "discrete", True, True),
    ]


def test_any_call_may_run_out_of_memory(saved, faulty):
    """The validation layer would also name any object that is left behind."""
    script = """
import itertools
on_device = 0
for call in itertools.count(1):
    os.environ["FAIL_CALL"] = str(call)
    session = tk.Session("model.so")
    if session.device == "cpu":
        assert "too little free memory" in session.fallback_reason, session.fallback_reason
        check(session)
        continue
    try:
        check(session)  # Memory for the host has a second choice.
        on_device += 1
        assert on_device < 4
    except tk.Error as error:
        assert "the Vulkan device is lost" in str(error)
        break
print(call > 30)
"""
    assert in_new_process(script) == "True\n"


def test_a_device_with_lower_limits(saved, faulty, monkeypatch):
    monkeypatch.setenv("FAKE_RANGE", "512")
    script = 'session = tk.Session("model.so")\ncheck(session)\nprint(session.device, session.fallback_reason)'
    assert in_new_process(script).startswith("cpu the model's tensors are beyond the Vulkan device's limits")


def test_a_lost_device_and_a_fork_are_errors(saved, faulty):
    script = """
def fails(session):
    try:
        check(session)
    except tk.Error as error:
        return "the Vulkan device is lost" in str(error)

session = tk.Session("model.so")
if (child := os.fork()) == 0:
    status = int(not fails(session))
    del session
    os._exit(status)
assert os.waitpid(child, 0)[1] == 0
check(session)
os.environ["LOSE_DEVICE"] = "1"
assert fails(session)
assert tk.Session("model.so").device == "cpu"
del os.environ["LOSE_DEVICE"]
assert fails(session)
check(tk.Session("model.so"))
"""
    assert in_new_process(script) == ""


def test_the_command_says_where_layers_run(saved, monkeypatch):
    def row(text, start):
        return next(line for line in text.splitlines() if start in line).split()

    assert "software" in row(kiln("targets"), "llvmpipe")
    summary = kiln("inspect", "model.so")
    assert "100.0% on the device" in summary
    assert "vulkan" in row(summary, "CONV_2D+RELU")
    profile = kiln("bench", "model.so", "--profile", "--runs", "2")
    assert "device" in row(profile, "CONV_2D+RELU")
    assert row(profile, "llvmpipe")[0] == "device"
    assert "ran on llvmpipe" in kiln("verify", "model.tflite", "--offload", "vulkan:force")
    assert "tune without --offload" in kiln("tune", "model.tflite", "--offload", "vulkan", status=2)
    kiln("compile", "model.tflite", "--offload", "vulkan:force", "--dump-passes", "passes")
    assert "#version 450" in next(Path("passes").glob("*shaders*")).read_text()

    monkeypatch.setenv("KILN_VISIBLE_DEVICES", "-1")
    report = json.loads(kiln("bench", "model.so", "--profile", "--runs", "2", "--json"))
    assert (report["device"], {layer["on"] for layer in report["layers"]}) == ("cpu", {"cpu"})
    assert "no shader ran, because KILN_VISIBLE" in kiln("verify", "model.tflite", "--offload", "vulkan:force")
    result = subprocess.run([KILN, "run", "model.so", "--input", "image.npy"], capture_output=True, text=True)
    assert "it runs on the CPU, because KILN_VISIBLE_DEVICES names no device" in result.stderr


def test_an_operator_that_is_split_shows_in_both_places(tmp_path):
    g = GraphBuilder()
    result = g.node("CumSum", g.node("Neg", g.input(floats(3, 8))), np.array(1), reverse=1, exclusive=1)
    (tmp_path / "model.onnx").write_bytes(g.model(result).SerializeToString())
    rows = [line.split() for line in kiln("inspect", tmp_path / "model.onnx", "--offload", "vulkan:force").splitlines()]
    assert {row[2] for row in rows if row[1:2] == ["CumSum"]} == {"cpu", "vulkan"}


def test_a_c_program_with_two_static_libraries(network):
    for name in ("one", "two"):
        tk.compile("model.tflite", **FORCED).save(f"{name}.a")
    Path("main.c").write_text("""#include <stdio.h>
#include "one.h"
#include "two.h"
int main(void) {
  kiln_instance *first, *second;
  const char* name;
  float image[ONE_INPUT0_COUNT] = {0}, scores[ONE_OUTPUT0_COUNT];
  if (one_create(NULL, &first) || two_create(NULL, &second) || two_device(second, &name)) return 1;
  if (one_run(first, image, scores)) return 2;
  printf("%s %.3f", name, scores[0] + scores[1] + scores[2] + scores[3]);
  one_destroy(first);
  two_destroy(second);
}""")
    subprocess.run(["gcc", "main.c", "one.a", "two.a", "-o", "main"], check=True)
    words = subprocess.run(["./main"], check=True, capture_output=True, text=True).stdout.split()
    assert (words[0], words[-1]) == ("llvmpipe", "1.000")


@pytest.mark.parametrize("name", ["mobilenet", "resnet-50"])
def test_the_zoos_networks_are_one_partition(name):
    partitions = tk.compile(f"zoo:{name}", offload="vulkan:require").partitions
    assert (partitions.count, partitions.device_share) == (1, 1)


def test_a_public_model():
    if not (path := SHARED_MODELS / "tflite" / "mlperf_resnet8_float.tflite").exists():
        pytest.skip("needs the public models")
    session, feeds = tk.Session(tk.compile(path, offload="vulkan")), [floats(1, 32, 32, 3)]
    assert session.device != "cpu"
    assert_close(list(session.run(feeds).values()), litert(path.read_bytes(), feeds), 1e-4)
