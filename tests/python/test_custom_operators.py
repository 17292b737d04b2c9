"""Custom operators that are bound to the user's own C functions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import ROOT, kiln, run

EXAMPLE = ROOT / "examples" / "custom_op"
CC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fPIC", "-I.", f"-I{ROOT}/include"]
SIGNAL = np.float32([-1, -2, 90, -3, 4, 5, -70, 6])
CLEANED = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(abs(SIGNAL), 1, "edge"), 3), axis=1)

PROBE = """
#include <kiln_runtime.h>
#include <math.h>
#include <string.h>

/* Gives the cube roots of its first input's real values, and some facts about the node. Fails on a stored 13. */
int probe(const kiln_custom_node* node, const void* const* inputs, void* const* outputs) {
  const kiln_port* port = &node->inputs[0];
  const int8_t* stored = inputs[0];
  const int64_t facts[] = {node->input_count, node->output_count, port->dtype == KILN_INT8, port->shape[0],
                           port->shape[1], node->inputs[1].byte_size, ((const int32_t*)inputs[2])[1],
                           node->options_size, *(const int64_t*)node->options, node->outputs[1].byte_size};
  for (int64_t i = 0; i < port->byte_size; ++i) {
    if (stored[i] == 13) return -1;
    ((float*)outputs[0])[i] = (float)cbrt(port->scale * (double)(stored[i] - port->zero_point));
  }
  memcpy(outputs[1], facts, sizeof facts);
  return 0;
}
"""


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("custom")
    output_of(sys.executable, EXAMPLE / "make_model.py", folder / "despike.tflite")
    output_of(*CC, "-c", EXAMPLE / "median.c", "-o", folder / "median.o")
    output_of("ar", "rcs", folder / "median.a", folder / "median.o")
    output_of(*CC, "-shared", "-Wl,-soname,median.so", folder / "median.o", "-o", folder / "median.so")
    return folder


@pytest.fixture(autouse=True)
def folder(built, tmp_path, monkeypatch):
    for file in built.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)
    np.save("signal.npy", SIGNAL)


@pytest.mark.parametrize(
    ("library", "file", "others"),
    [
        ("despike.so", "median.o:", []),
        ("despike.so", "median.so:", []),
        ("despike.so", "", ["median.o"]),
        ("despike.a", "median.a:", []),
        ("despike.o", "", ["median.o"]),
        ("despike.o", "median.so:", ["median.so"]),
    ],
)
def test_the_example_in_a_c_program(library, file, others):
    kiln("compile", "despike.tflite", "-o", library, "--custom-op", f"RunningMedian={file}running_median")
    assert "kiln_custom_function running_median;" in Path("despike.h").read_text()
    output_of(*CC, "-include", "kiln_runtime.h", EXAMPLE / "main.c", library, *others, "-Wl,-rpath,$ORIGIN")
    assert [float(word) for word in output_of("./a.out").split()] == list(CLEANED)


@pytest.mark.parametrize("file", ["median.o", "median.a", "median.so"])
def test_a_session_links_the_file_in(file):
    (cleaned,) = run("despike.tflite", [SIGNAL], custom_ops={"RunningMedian": f"{file}:running_median"})
    np.testing.assert_array_equal(cleaned, CLEANED)


def test_the_command_runs_it_and_verifies_only_against_arrays():
    model = ["despike.tflite", "--custom-op", "RunningMedian=median.o:running_median", "--input", "signal.npy"]
    kiln("run", *model, "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["cleaned"], CLEANED)
    kiln("verify", *model, "--expect", "out.npz")
    assert re.search(
        r"node 1 \(RunningMedian 'cleaned'\): the reference interpreter cannot run your function running_median; "
        "verify against saved outputs with --expect",
        kiln("verify", *model, status=2),
    )


def test_the_function_is_told_its_node_and_may_fail(m):
    Path("probe.c").write_text(PROBE)
    output_of(*CC, "-c", "probe.c")
    stored, square = np.int8([[1, 2], [3, -4], [5, 100]]), np.int32([[40, 41], [42, 43]])
    x = m.quantize(m.input(stored), 0.5, -3)
    turned = m.op("TRANSPOSE", [m.input(square), [1, 0]], dtype="int32")
    outputs = [m.tensor((3, 2), name="roots"), m.tensor((10,), "int64")]
    m.operator("Probe", [x, -1, turned], outputs).customOptions = list(np.int64(2**40).tobytes())
    session = tk.Session(tk.compile(m.build(), custom_ops={"Probe": "probe.o:probe"}), threads=2)

    with pytest.raises(tk.Error, match=r"node 1 \(Probe 'roots'\): your function probe reported a failure"):
        session.run([np.full_like(stored, 13), square])
    roots, facts = session.run([stored, square]).values()
    np.testing.assert_allclose(roots, np.cbrt(0.5 * (stored + 3.0)), rtol=1e-6)
    assert list(facts) == [3, 2, 1, 3, 2, 0, 42, 8, 2**40, 80]


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("RunningMedian", "--custom-op takes NAME=FUNCTION or NAME=FILE:FUNCTION, not 'RunningMedian'"),
        ("RunningMedian=median.o", "cannot be bound to 'median.o'; give FUNCTION or FILE:FUNCTION"),
        ("RunningMedian=kiln_runtime_run", "with a C name that does not start with kiln_"),
        ("RunningMedian=free", "the library needs the name free for itself; rename your function"),
        ("RunningMedian=running_median", "nothing defines running_median; compile with --custom-op NAME=FILE:FUNCTION"),
        ("RunningMedian=median.o:median_around", "median.o: it does not define median_around; check the name"),
        ("RunningMedian=median.a:other", "median.a: it does not define other"),
        ("RunningMedian=median.so:other", "median.so: it does not define other"),
        ("RunningMedian=signal.npy:running_median", "signal.npy: this is not an object file, an archive or a shared"),
        ("RunningMedian=absent.o:running_median", "absent.o"),
        ("Other=median.o:running_median", "bind it to a C function with --custom-op"),
    ],
)
def test_a_bad_binding(binding, message):
    assert message in kiln("run", "despike.tflite", "--input", "signal.npy", "--custom-op", binding, status=2)


def test_a_file_for_another_target():
    other = "aarch64" if os.uname().machine == "x86_64" else "x86-64"
    with pytest.raises(tk.Error, match=r"median.o: it is not for \w+; build it for the model's target"):
        tk.compile("despike.tflite", target=other, custom_ops={"RunningMedian": "median.o:running_median"})


def test_a_shared_library_that_has_gone():
    output_of(*CC, "-shared", "median.o", "-o", "nameless.so")
    kiln("compile", "despike.tflite", "--custom-op", "RunningMedian=nameless.so:running_median")
    Path("nameless.so").unlink()
    with pytest.raises(tk.Error, match=r"it needs .*nameless.so: .*; put the file back"):
        tk.Session("despike.so")


def test_the_text_form_calls_only_what_the_user_binds():
    binding = ["--custom-op", "RunningMedian=median.o:running_median"]
    kiln("compile", "despike.tflite", *binding, "--emit", "ir", "-o", "despike.kir")
    assert "the model calls the function running_median; bind it" in kiln("compile", "despike.kir", status=2)
    kiln("run", "despike.kir", *binding, "--input", "signal.npy", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), CLEANED)


def test_too_many_tensors(m):
    m.op("Wide", [m.input(SIGNAL)] * 64, shape=(8,))
    with pytest.raises(tk.UnsupportedError, match="can have 64 inputs and outputs in all"):
        tk.compile(m.build(), custom_ops={"Wide": "wide"})
