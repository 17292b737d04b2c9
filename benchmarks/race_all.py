"""Races Tensorkiln against the fastest of LiteRT, ONNX Runtime and OpenVINO on each model.

Outputs are checked first. Each engine has a process of its own, and they take turns. A ratio is the fastest peer's
median time over Tensorkiln's, so above 1 is a win. Run it on an otherwise idle machine.
"""

import argparse
import contextlib
import json
import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tensorkiln as tk
from engines import Arrays, Feeds
from race_chart import draw_chart
from race_course import FAMILIES, GOALS, Entrant, make_feeds
from racing import DEV_HOME, HERE, TOLERANCE, describe_cpu, difference, require_agreement

OURS = "Tensorkiln"
PEERS = {".tflite": ["LiteRT", "OpenVINO"], ".onnx": ["ONNX Runtime", "OpenVINO"]}
ORACLES = {".tflite": "LiteRT reference", ".onnx": "ONNX Runtime"}
COMPILERS = ["TVM", "IREE"]
COMPILERS_MODELS = ["resnet18", "squeezenet1_1", "mobilenet_v2"]
RIVALS_PYTHON = DEV_HOME / "venv-rivals" / "bin" / "python"
TURN_SECONDS = 0.06
FEWEST_TURNS = 5
BFLOAT16_TOLERANCE = 0.1
# Peers round integers in their own ways, which moves a result by some steps. Saturation moves it much further.
INTEGER_TOLERANCE = 0.3


@dataclass
class Result:
    model: str
    family: str
    compile_s: float
    error: float = 0
    share_of_peak: float = 0
    ratio: float = 0
    """0 if no peer can run the model."""
    times_ms: dict[str, float] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)
    """The engines whose answers are off. Their times are shown, but do not count."""
    failed: dict[str, str] = field(default_factory=dict)
    compilers_s: dict[str, float] = field(default_factory=dict)


class Engine:
    """An engine's process. It is stopped between its turns, so that its spinning threads slow no other."""

    def __init__(self, name: str, environment: dict[str, str]) -> None:
        self.name = name
        command = [RIVALS_PYTHON if name in [*COMPILERS, "ncnn"] else sys.executable, HERE / "engines.py"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process: Any = subprocess.Popen(list(map(str, command)), env=os.environ | environment, **pipes)

    def ask(self, method: str, *arguments: object) -> Any:
        self._process.send_signal(signal.SIGCONT)
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            reply = RuntimeError("its process ended")
        self._process.send_signal(signal.SIGSTOP)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def convert_for_ncnn(model: Path, feeds: Feeds) -> Path:
    folder = model.parent / "ncnn"
    converted = folder / f"{model.stem}.ncnn.param"
    if not converted.exists():
        folder.mkdir(exist_ok=True)
        (folder / model.name).unlink(missing_ok=True)
        (folder / model.name).symlink_to(model)
        shape = ",".join(map(str, next(iter(feeds.values())).shape))
        (converter,) = RIVALS_PYTHON.parent.parent.glob("lib/*/site-packages/pnnx/pnnx")
        subprocess.run([converter, model.name, f"inputshape=[{shape}]", "fp16=0"], cwd=folder, capture_output=True)
    return converted


def measure_peak(folder: Path, target: str) -> float:
    command = [sys.executable, "-m", "tensorkiln", "bench", str(HERE.parent / "examples/digits/digits.tflite")]
    report = subprocess.run([*command, "--target", target, "--runs", "1", "--json"], capture_output=True, cwd=folder)
    return float(json.loads(report.stdout)["peak_flops_per_second"])


def is_far(got: Arrays, expected: Arrays, is_integer: bool, tolerance: float) -> bool:
    if not is_integer:
        return difference(got, expected) > tolerance
    ours, theirs = (np.concatenate([array.ravel() for array in arrays]).astype(float) for arrays in (got, expected))
    return bool(np.linalg.norm(ours - theirs) > INTEGER_TOLERANCE * np.linalg.norm(theirs - theirs.mean()))


class Heat:
    """The race on one model."""

    def __init__(self, entrant: Entrant, family: str, arguments: argparse.Namespace, folder: Path) -> None:
        self._arguments, self._folder, self._path = arguments, folder, entrant.path()
        # The transformer's one library serves all its shapes.
        shapes = None if entrant.model == "minilm" else entrant.work[0]
        options = {"target": arguments.target, "precision": arguments.precision, "constants": entrant.constants}
        start = time.perf_counter()
        library = tk.compile(self._path, shapes=shapes, **options)
        library.save(folder / "model.so")
        self.result = Result(entrant.name, family, time.perf_counter() - start)

        inputs = library.summary["inputs"]
        self._samples = [[make_feeds(entrant, inputs, part, seed) for part in entrant.work] for seed in (1, 0)]
        self._is_integer = any(port["dtype"] in ("int8", "uint8") for port in inputs)
        self._is_exact = all(port["scale"] for port in library.summary["outputs"])
        self._flops = library.summary["flops"]
        if shapes is None:
            self._flops = sum(tk.compile(self._path, shapes=part).summary["flops"] for part in entrant.work)

    def run(self) -> Result:
        with contextlib.ExitStack() as engines:
            oracle = self._start(engines, ORACLES[self._path.suffix], "float32")
            expected = [oracle.ask("answer", sample) for sample in self._samples]
            oracle.close()
            runners = [self._check_ours(engines, expected)]
            for name in self._rivals():
                try:
                    runners.append(self._check_rival(engines, name, expected))
                except RuntimeError as error:
                    self.result.failed[name] = str(error)
            self._time(runners)
        return self.result

    def _rivals(self) -> list[str]:
        if self._arguments.precision == "bfloat16" or self._arguments.avx2:
            return ["OpenVINO"]
        others = ["ncnn"] * (self.result.family == "dense") + COMPILERS * (self.result.model in COMPILERS_MODELS)
        return PEERS[self._path.suffix] + (others if self._arguments.others else [])

    def _start(self, engines: contextlib.ExitStack, name: str, precision: str) -> Engine:
        engine = Engine(name, {"ONEDNN_MAX_CPU_ISA": "AVX2"} if self._arguments.avx2 else {})
        engines.callback(engine.close)
        work = self._samples[0]
        model = self._folder / "model.so" if name == OURS else self._path
        if name == "ncnn":
            model = convert_for_ncnn(model, work[0])
        setup = {"model": model, "threads": self._arguments.threads, "precision": precision}
        seconds = engine.ask("start", name, setup, work[0] if len(work) == 1 else None)
        if name in COMPILERS:
            self.result.compilers_s[name] = seconds
        return engine

    def _tolerance(self) -> float:
        return BFLOAT16_TOLERANCE if self._arguments.precision == "bfloat16" else TOLERANCE

    def _check_ours(self, engines: contextlib.ExitStack, expected: list[Arrays]) -> Engine:
        engine = self._start(engines, OURS, self._arguments.precision)
        answers = [engine.ask("answer", sample) for sample in self._samples]
        tolerance = (0 if self._is_exact else 1e-5) if self._is_integer else self._tolerance()
        error = max(map(difference, answers, expected))
        if self._arguments.precision == "bfloat16" and error > tolerance:
            # Some networks magnify bfloat16's rounding in any engine. The table says so, and its means leave them out.
            self.result.error = error
            self.result.wrong.append(OURS)
            return engine
        oracle = ORACLES[self._path.suffix]
        self.result.error = require_agreement(self.result.model, oracle, answers, expected, tolerance)
        return engine

    def _check_rival(self, engines: contextlib.ExitStack, name: str, expected: list[Arrays]) -> Engine:
        engine = self._start(engines, name, self._arguments.precision)
        answers = [engine.ask("answer", sample) for sample in self._samples]
        # The faint sample leaves integer results too few steps to judge a peer by.
        judged = list(zip(answers, expected, strict=True))[-1 if self._is_integer else 0 :]
        if any(is_far(got, wanted, self._is_integer, self._tolerance()) for got, wanted in judged):
            self.result.wrong.append(name)
        return engine

    def _time(self, runners: list[Engine]) -> None:
        times: dict[str, list[float]] = {engine.name: [] for engine in runners}
        peak = measure_peak(self._folder, self._arguments.target)
        end, turns = time.perf_counter() + self._arguments.seconds, 0
        while turns < FEWEST_TURNS or time.perf_counter() < end:
            for engine in runners:
                # A compiler that is far behind needs few turns to show it.
                if engine.name not in COMPILERS or turns < 2:
                    times[engine.name].append(statistics.median(engine.ask("turn", TURN_SECONDS)))
            turns += 1
        peak = max(peak, measure_peak(self._folder, self._arguments.target))

        result = self.result
        result.times_ms = {name: 1e3 * statistics.median(samples) for name, samples in times.items()}
        peers = [name for name in times if name in PEERS[self._path.suffix]]
        counted = [name for name in peers if name not in result.wrong] or peers
        result.ratio = min((result.times_ms[name] for name in counted), default=0) / result.times_ms[OURS]
        result.share_of_peak = self._flops / (result.times_ms[OURS] / 1e3) / (peak * self._arguments.threads)


def format_row(result: Result) -> str:
    cells = [f"{name} {ms:.4g}{' (wrong)' * (name in result.wrong)}" for name, ms in result.times_ms.items()]
    cells += [f"{name} compiles in {seconds:.0f} s" for name, seconds in result.compilers_s.items()]
    cells += [f"{name} fails: {reason}" for name, reason in result.failed.items()]
    figures = f"{result.ratio:5.2f}x {result.share_of_peak:5.0%} {result.error:8.1e} {result.compile_s:5.1f} s"
    return f"{result.model:<21} {figures}  {', '.join(cells)}"


def mean_ratio(results: list[Result]) -> float:
    ratios = [result.ratio for result in results if result.ratio and OURS not in result.wrong]
    return statistics.geometric_mean(ratios) if ratios else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench race", description=__doc__)
    names = [*FAMILIES, *(entrant.name for family in FAMILIES.values() for entrant in family)]
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(names)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--avx2", action="store_true", help="race x86-64-v3 against OpenVINO held to AVX2")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--others", action="store_true", help="also time ncnn, TVM and IREE")
    parser.add_argument("--seconds", type=float, default=5, help="of timing for each model")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(names):
        parser.error(f"no such model: {', '.join(unknown)}")
    arguments.target = "x86-64-v3" if arguments.avx2 else "host"
    return arguments


def main() -> None:
    arguments = parse_arguments()
    machine = f"{describe_cpu()}, target {arguments.target}, threads {arguments.threads}, {arguments.precision}"
    print(f"{machine}\n{'model':<21}  ratio  peak    error compile  milliseconds")
    results: list[Result] = []
    for family, entrants in FAMILIES.items():
        chosen = [it for it in entrants if not arguments.models or {it.name, family} & set(arguments.models)]
        # Without the public models, a family is its made ones.
        for entrant in (present := [it for it in chosen if it.path().exists()]):
            with tempfile.TemporaryDirectory() as folder:
                results.append(Heat(entrant, family, arguments, Path(folder)).run())
            print(format_row(results[-1]), flush=True)
        if len(present) == len(entrants):
            mean = mean_ratio(results[-len(entrants) :])
            print(f"{family}: geometric mean {mean:.2f}x, of a goal of {GOALS[family]}x on one thread\n")
    print(f"all: geometric mean {mean_ratio(results):.2f}x")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")
    if arguments.chart:
        arguments.chart.write_text(draw_chart([(it.family, it.model, it.ratio) for it in results if it.ratio], machine))


if __name__ == "__main__":
    main()
