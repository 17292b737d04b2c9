"""Races Tensorkiln against LiteRT with XNNPACK: checks the outputs, then times the two in turn.

A ratio is LiteRT's median time over Tensorkiln's, so above 1 is a win. Run it on an otherwise idle machine.
For other formats, see `./dev bench tensorflow --help` and `./dev bench onnx --help`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tensorkiln as tk
from make_models import ARCHITECTURES, NETWORKS, SAVED_MODELS
from racing import HERE, MADE_MODELS, TOLERANCE, Arrays, alternate, describe_cpu, require_agreement

PUBLIC_MODELS = HERE.parent.parent / "shared" / "models" / "tflite"
GROUPS = {
    "float": ["mobilenet_v1", "mobilenet_v2", "resnet50", "mlperf_resnet8_float", "mlperf_vww_float"],
    "int8": [
        f"{name}_int8" for name in (*ARCHITECTURES, "mlperf_anomaly", "mlperf_kws", "mlperf_resnet8", "mlperf_vww")
    ],
    "uint8": ["mobilenet_v2_100_224_uint8", "ssd_mobilenet_v1_coco_uint8"],
}


@dataclass
class Result:
    model: str
    peer_ms: float
    tensorkiln_ms: float
    ratio: float
    share_of_peak: float
    error: float
    compile_s: float
    library_over_weights_kb: float
    scratch_over_live: float


class Peer:
    """LiteRT as it comes, which means XNNPACK. Only `invoke` is timed."""

    def __init__(self, path: Path, threads: int, kernels: Any = OpResolverType.AUTO) -> None:
        self._interpreter = Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels)
        self._interpreter.allocate_tensors()
        self.invoke: Callable[[], None] = self._interpreter.invoke

    def run(self, inputs: Arrays) -> Arrays:
        for detail, array in zip(self._interpreter.get_input_details(), inputs, strict=True):
            self._interpreter.set_tensor(detail["index"], array)
        self.invoke()
        return [self._interpreter.get_tensor(detail["index"]) for detail in self._interpreter.get_output_details()]


def find_model(name: str) -> Path:
    if name not in NETWORKS + SAVED_MODELS:
        return Path(name) if Path(name).exists() else PUBLIC_MODELS / f"{name}.tflite"
    path = MADE_MODELS / (name if name in SAVED_MODELS else f"{name}.tflite")
    if not path.exists():
        print(f"making {name} ...", file=sys.stderr, flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        made = subprocess.run([sys.executable, HERE / "make_models.py", name, path], capture_output=True, text=True)
        if made.returncode != 0:
            raise SystemExit(f"{made.stderr}\ncannot make {name}")
    return path


def usual_shape(port: tk.TensorInfo) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else 1 for size in port.shape)


def make_inputs(session: tk.Session, seed: int) -> Arrays:
    """Noise, the fainter the higher the seed, since a trained network may answer all noise of one strength alike."""
    random = np.random.default_rng(seed)
    inputs = []
    for port in session.inputs:
        noise = random.uniform(-1, 1, usual_shape(port)) / (1 + seed)
        if port.dtype.kind != "f":
            limits = np.iinfo(port.dtype)
            noise = np.interp(noise, (-1, 1), (limits.min, limits.max))
        inputs.append(noise.astype(port.dtype))
    return inputs


def check_outputs(path: Path, session: tk.Session, peer: Peer) -> float:
    name, tolerance = path.stem, TOLERANCE
    if any(port.scale for port in session.inputs):
        # XNNPACK rounds differently from LiteRT's reference kernels, which are the ones to equal.
        peer = Peer(path, 1, OpResolverType.BUILTIN_REF)
        tolerance = 0 if all(port.scale for port in session.outputs) else 1e-5
    samples = [make_inputs(session, seed) for seed in range(2)]
    ours = [list(session.run(inputs).values()) for inputs in samples]
    return require_agreement(name, "LiteRT", ours, [peer.run(inputs) for inputs in samples], tolerance)


def measure_peak(library: Path) -> float:
    command = [sys.executable, "-m", "tensorkiln", "bench", str(library), "--runs", "1", "--json"]
    return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["peak_flops_per_second"])


def race(path: Path, target: str, threads: int, seconds: float) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "model.so"
        start = time.perf_counter()
        library = tk.compile(path, target=target)
        library.save(saved)
        compile_seconds = time.perf_counter() - start

        session = tk.Session(saved, threads=threads)
        peer = Peer(path, threads)
        error = check_outputs(path, session, peer)
        inputs = make_inputs(session, 0)
        peer.run(inputs)
        peak = measure_peak(saved)
        # Workers spin for a while after a run; the pause lets them fall asleep before the other side's turn.
        peer_time, our_time = alternate([peer.invoke, lambda: session.run(inputs)], seconds, 0.05 * (threads > 1))
        peak = max(peak, measure_peak(saved))

        summary = library.summary
        return Result(
            model=path.stem,
            peer_ms=1e3 * peer_time,
            tensorkiln_ms=1e3 * our_time,
            ratio=peer_time / our_time,
            share_of_peak=summary["flops"] / our_time / (peak * threads),
            error=error,
            compile_s=compile_seconds,
            library_over_weights_kb=(saved.stat().st_size - summary["weight_bytes"]) / 1e3,
            scratch_over_live=summary["scratch_bytes"] / max(summary["live_bytes"], 1),
        )


def format_row(result: Result, width: int) -> str:
    return (
        f"{result.model:<{width}} {result.peer_ms:9.3f} {result.tensorkiln_ms:9.3f} {result.ratio:6.2f}x "
        f"{result.share_of_peak:7.0%} {result.error:8.1e} {result.compile_s:6.2f} s "
        f"{result.library_over_weights_kb:6.0f} KB {result.scratch_over_live:12.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", help=f".tflite files, or any of {', '.join([*GROUPS, *NETWORKS])}")
    parser.add_argument("--target", default="host")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="of timing for each model")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()

    names = arguments.models or list(GROUPS)
    groups = [GROUPS[name] for name in names if name in GROUPS] + [[name for name in names if name not in GROUPS]]
    if missing := [name for name in groups[-1] if not find_model(name).exists()]:
        parser.error(f"no such model: {', '.join(missing)}")
    # Without the public models, a group is its made ones.
    races = [paths for group in groups if (paths := [path for name in group if (path := find_model(name)).exists()])]
    width = max((len(path.stem) for paths in races for path in paths), default=0)
    print(f"{describe_cpu()}, target {arguments.target}, threads {arguments.threads}")
    print(f"{'model':<{width}} LiteRT ms   ours ms   ratio of peak    error  compile  non-weight scratch/live")
    results = []
    for paths in races:
        for path in paths:
            results.append(race(path, arguments.target, arguments.threads, arguments.seconds))
            print(format_row(results[-1], width), flush=True)
        print(f"geometric mean {statistics.geometric_mean(result.ratio for result in results[-len(paths) :]):.2f}x")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")


if __name__ == "__main__":
    main()
