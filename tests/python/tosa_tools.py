"""Arm's TOSA tools. They live in an environment of their own, where tosa_worker.py runs them."""

import atexit
import os
import pickle
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

HOME = Path(
    os.environ.get("KILN_DEV_HOME")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tensorkiln-dev")
)
BIN = HOME / "venv-tosa" / "bin"

# On x86-64, where the wheels are known to exist, their absence is a failure.
HAS_TOSA_TOOLS = os.uname().machine == "x86_64" or (BIN / "tosa_reference_model").exists()
needs_tosa_tools = pytest.mark.skipif(
    not HAS_TOSA_TOOLS,
    reason="Arm's TOSA tools have no wheels for this architecture",
)


class ToolError(Exception):
    """A tool refused its input or died. The text is what it printed."""


class Worker:
    """One process for all calls, since the tools take seconds to load. It starts again if a tool takes it down."""

    process = None

    def start(self):
        self.log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            [BIN / "python", "-I", "-B", Path(__file__).with_name("tosa_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )

    def stop(self):
        if self.process:
            self.process.communicate()
            self.log.close()
        self.process = None

    def call(self, function, *arguments):
        if not self.process:
            self.start()
        self.log.truncate(0)
        pickle.dump((function, arguments), self.process.stdin)
        self.process.stdin.flush()
        try:
            failure, result = pickle.load(self.process.stdout)
        except EOFError:
            failure, result = f"{function} died", None
        self.log.seek(0)
        printed = self.log.read().decode(errors="replace")
        if "ASSERTION AT" in printed:
            failure = "the reference model failed an assertion, and carried on"
        if not failure:
            return result
        self.stop()
        raise ToolError(f"{failure}\n{printed[:4000]}")


_worker = Worker()
atexit.register(_worker.stop)


def _content(model):
    return model if isinstance(model, bytes) else Path(model).read_bytes()


def _plain(arrays):
    """The two environments' NumPys need not read each other's pickles."""
    return [(array.dtype.name, array.shape, array.tobytes()) for array in map(np.asarray, arrays)]


def _arrays(plain):
    if any(dtype.startswith(("bfloat", "float8")) for dtype, _, _ in plain):
        import ml_dtypes  # noqa: F401 (teaches NumPy those names)
    return [np.frombuffer(data, dtype).reshape(shape).copy() for dtype, shape, data in plain]


def run_reference(model, feeds, level="EIGHTK"):
    """The reference model's outputs for a .tosa file, as bytes or a path. Anything but a valid run is a ToolError.

    TOSA's integers have no sign: an unsigned feed keeps its bits, and the outputs are all signed. Variables start from
    their first values on every call.
    """
    return _arrays(_worker.call("run_reference", _content(model), _plain(feeds), level))


def convert_tflite(model):
    """The MLIR text that Arm's converter makes of a .tflite file. Operators that it cannot legalise stay `tfl.*`."""
    return _worker.call("convert_tflite", _content(model))


def serialize_mlir(text):
    """The .tosa file that Arm's translator makes of MLIR text from the converter."""
    return _worker.call("serialize_mlir", text)


def to_json(model):
    """A .tosa file as dictionaries and lists, by Arm's schema."""
    return _worker.call("to_json", _content(model))


def from_json(graph):
    return _worker.call("from_json", graph)


def generate_tests(operators, per_type, *options):
    """{name: (.tosa file, feeds)} from tosa_verif_build_tests, with up to `per_type` for each choice of types."""
    cases = _worker.call("generate_tests", operators, per_type, [str(option) for option in options])
    return {name: (content, _arrays(feeds)) for name, (content, feeds) in cases.items()}
