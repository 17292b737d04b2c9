"""Times compiled SavedModels on one thread, after checking their outputs against TensorFlow's.

networks   MobileNetV2 and ResNet-50, with fixed and with open shapes, beside the same networks compiled from TFLite.
recurrent  A Keras LSTM, and any --model, beside TensorFlow with and without XLA.
memory     Resident memory over many runs whose shapes change.
"""

import argparse
import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tensorkiln as tk
from make_models import ARCHITECTURES, DYNAMIC, LSTM_FEATURES, SAVED
from race import find_model, usual_shape
from racing import TOLERANCE, Arrays, alternate, describe_cpu, require_agreement

Row = dict[str, Any]
Shapes = list[tuple[int, ...]]

# Memory goes first: the kernel is slow to settle the pages that the large models leave behind.
MODES = ("memory", "networks", "recurrent")
NETWORKS = ("mobilenet_v2", "resnet50")


@functools.cache
def tensorflow() -> Any:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return tf


class Peer:
    """A SavedModel in TensorFlow, with state of its own."""

    def __init__(self, path: Path, xla: bool = False) -> None:
        self._loaded = tensorflow().saved_model.load(str(path))
        signature = self._loaded.signatures["serving_default"]
        keys = sorted(signature.structured_input_signature[1])

        def call(*values: Any) -> list[Any]:
            return [value for _, value in sorted(signature(**dict(zip(keys, values, strict=True))).items())]

        self._function = tensorflow().function(call, jit_compile=xla)

    def run(self, inputs: Arrays) -> Arrays:
        return [value.numpy() for value in self._function(*inputs)]

    def bound(self, inputs: Arrays) -> Any:
        """The quickest call that TensorFlow offers: a concrete function, on tensors that are already its own."""
        tensors = [tensorflow().constant(array) for array in inputs]
        return functools.partial(self._function.get_concrete_function(*tensors), *tensors)


def noise(shapes: Shapes, seed: int) -> list[NDArray[np.float32]]:
    random = np.random.default_rng(seed)
    return [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]


def check_outputs(name: str, session: tk.Session, peer: Peer, samples: list[Shapes]) -> float:
    """The first two samples must have equal shapes."""
    feeds = [noise(shapes, seed) for seed, shapes in enumerate(samples)]
    ours = [list(session.run(inputs).values()) for inputs in feeds]
    return require_agreement(name, "TensorFlow", ours, [peer.run(inputs) for inputs in feeds], TOLERANCE)


def race_network(name: str, target: str, seconds: float) -> Row:
    side = ARCHITECTURES[name][1]
    usual: Shapes = [(1, side, side, 3)]
    paths = [find_model(name), find_model(name + SAVED), find_model(name + SAVED + DYNAMIC)]
    sessions = [tk.Session(tk.compile(path, target=target)) for path in paths]
    peer = Peer(paths[1])
    error = max(
        *(check_outputs(name, session, peer, [usual, usual]) for session in sessions[:2]),
        check_outputs(name, sessions[2], Peer(paths[2]), [usual, usual, [(2, 160, 193, 3)]]),
    )
    inputs = noise(usual, 0)
    calls = [*(functools.partial(session.run, inputs) for session in sessions), peer.bound(inputs)]
    tflite, static, dynamic, theirs = alternate(calls, seconds, 0)
    return {
        "model": name,
        "tensorflow_ms": 1e3 * theirs,
        "from_tflite_ms": 1e3 * tflite,
        "static_ms": 1e3 * static,
        "dynamic_ms": 1e3 * dynamic,
        "static_over_tflite": static / tflite,
        "dynamic_over_tflite": dynamic / tflite,
        "error": error,
    }


def race_recurrent(path: Path, target: str, seconds: float) -> Row:
    session = tk.Session(tk.compile(path, target=target))
    shapes = [usual_shape(port) for port in session.inputs]
    peer = Peer(path)
    error = check_outputs(path.name, session, peer, [shapes] * 3)
    inputs = noise(shapes, 0)
    calls = [functools.partial(session.run, inputs), peer.bound(inputs)]
    compiled_peer = Peer(path, xla=True)
    try:
        compiled_peer.run(inputs)
        calls.append(compiled_peer.bound(inputs))
    except tensorflow().errors.OpError as refusal:
        print(f"XLA cannot compile {path.name}: {refusal.message.splitlines()[0]}", file=sys.stderr)
    ours, *theirs = alternate(calls, seconds, 0)
    return {
        "model": path.name,
        "tensorflow_ms": 1e3 * theirs[0],
        "with_xla_ms": 1e3 * theirs[1] if len(theirs) > 1 else None,
        "ours_ms": 1e3 * ours,
        "faster_over_ours": min(theirs) / ours,
        "error": error,
    }


def resident_kb() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def watch_memory(name: str, low: tuple[int, ...], high: tuple[int, ...], target: str, runs: int) -> Row:
    """Each run's input has a random shape from `low` to `high`."""
    path = find_model(name + SAVED + DYNAMIC)
    session = tk.Session(tk.compile(path, target=target))
    error = check_outputs(name, session, Peer(path), [[high], [high], [low]])
    random = np.random.default_rng(0)
    (values,) = noise([(int(np.prod(high)),)], 0)
    resident = []
    for _ in range(10):
        for shape in random.integers(low, high, (runs // 10, len(high)), endpoint=True):
            session.run([values[: shape.prod()].reshape(shape)])
        resident.append(resident_kb())
    return {
        "model": name,
        "runs": runs // 10 * 10,
        "kb_after_a_tenth": resident[0],
        "kb_at_the_end": resident[-1],
        "growth_kb": max(resident) - resident[0],
        "error": error,
    }


def print_table(rows: list[Row]) -> None:
    def cell(key: str, value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.1e}" if key == "error" else f"{value:.2f}x" if "_over_" in key else f"{value:.3f}"
        return "-" if value is None else str(value)

    lines = [[key.replace("_over_", "/").replace("_", " ") for key in rows[0]]]
    lines += [[cell(key, value) for key, value in row.items()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *figures in lines:
        print(name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), sep="  ", flush=True)


def run_mode(mode: str, arguments: argparse.Namespace) -> list[Row]:
    target = arguments.target
    if mode == "networks":
        return [race_network(name, target, arguments.seconds) for name in NETWORKS]
    if mode == "recurrent":
        return [
            race_recurrent(path, target, arguments.seconds) for path in [find_model("lstm" + SAVED), *arguments.model]
        ]
    return [
        watch_memory("lstm", (1, 1, LSTM_FEATURES), (4, 50, LSTM_FEATURES), target, arguments.runs),
        watch_memory("mobilenet_v2", (1, 32, 32, 3), (2, 64, 64, 3), target, arguments.runs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench tensorflow", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("modes", nargs="*", help="any of the above; by default all")
    parser.add_argument("--model", type=Path, action="append", default=[], help="a SavedModel with float32 inputs")
    parser.add_argument("--target", default="host")
    parser.add_argument("--seconds", type=float, default=5, help="of timing for each model")
    parser.add_argument("--runs", type=int, default=10_000, help="for memory")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    if unknown := [mode for mode in arguments.modes if mode not in MODES]:
        parser.error(f"no such mode: {', '.join(unknown)}")

    print(f"{describe_cpu()}, target {arguments.target}, one thread")
    results = {}
    for mode in arguments.modes or MODES:
        results[mode] = run_mode(mode, arguments)
        print()
        print_table(results[mode])
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
