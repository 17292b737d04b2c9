import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tensorkiln as tk
from tosa_export import assert_exports_alike
from tosa_tools import HAS_TOSA_TOOLS

ROOT = Path(__file__).resolve().parents[2]
SHARED_MODELS = ROOT.parent / "shared" / "models"
KILN = Path(tk.__file__).with_name("kiln")
BUILD = KILN.parents[2]
FULL = os.environ.get("KILN_FULL_TESTS") == "1"


TARGETS = ["host", "x86-64"] if FULL and os.uname().machine == "x86_64" else ["host"]


def kiln(*arguments, status=0, **keywords):
    """Runs the command, checks its exit status, and returns what it printed: its errors if it failed with 2."""
    result = subprocess.run([KILN, *map(str, arguments)], capture_output=True, text=True, **keywords)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status == 2 else result.stdout


def litert(content, feeds, reference=True):
    """LiteRT's reference kernels; or its ordinary ones, without XNNPACK, for an operator that the former lack."""
    kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    except ValueError as error:
        if not reference or "Didn't find op" not in str(error):
            raise
        return litert(content, feeds, reference=False)
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def run(content, feeds, **options):
    return list(tk.Session(tk.compile(content, **options)).run(feeds).values())


def assert_close(got, expected, tolerance=1e-5):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_matches_litert(builder, *outputs, expected=None, tolerance=1e-5, as_tosa=True):
    """The compiled model must give LiteRT's answer, and so must the interpreter, by way of `kiln verify`.

    So must Arm's reference model, if the model is TOSA.
    """
    content = builder.build(*outputs)
    expected = expected or litert(content, builder.feeds)
    for target in TARGETS:
        assert_close(run(content, builder.feeds, target=target), expected, tolerance)
    if as_tosa and HAS_TOSA_TOOLS and tk.check(content)["tosa"]["compatible"]:
        assert_exports_alike(content, builder.feeds, expected, max(tolerance, 1e-4))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(content)
        np.savez(Path(folder, "feeds.npz"), *builder.feeds)
        feeds = ["--input", "feeds.npz"] if builder.feeds else []
        kiln("verify", "model.tflite", *feeds, "--tolerance", tolerance, "-O0", cwd=folder)
