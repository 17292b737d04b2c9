"""Races Tensorkiln against ONNX Runtime on one thread: checks the outputs, then times the two in turn.

A ratio is ONNX Runtime's median time over Tensorkiln's, so above 1 is a win. Run it on an otherwise idle machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import tensorkiln as tk
from make_onnx_models import IMAGE_SIDES, MODELS, QUANTIZED, TRANSFORMERS, random_images
from racing import DEV_HOME, HERE, MADE_MODELS, TOLERANCE, Arrays, alternate, describe_cpu, require_agreement

Feeds = dict[str, NDArray[Any]]
Run = Callable[[Feeds], Arrays]

PEER = "ONNX Runtime"
GROUPS = {"images": list(IMAGE_SIDES), "transformers": TRANSFORMERS, "quantized": list(QUANTIZED)}
SEQUENCE_LENGTHS = (16, 64, 256)
TRAINED_TOLERANCE = 1e-4
QUANTIZED_SAMPLES = 8
PROMPT = [464, 2106, 286, 262, 17050, 6140, 351]
NEW_TOKENS = 32
LONGEST_COMPILE_SECONDS = 15

# A child's peak memory starts from its parent's, so a small process stands between this one and the compiler.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode and sys.exit(1)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@dataclass
class Cost:
    compile_s: float
    compile_mb: float
    allowed_mb: float


@dataclass
class Trial:
    """Work whose outputs have been checked, ready to be timed."""

    name: str
    work: Callable[[Run], object]
    error: float
    """Against the peer. For a quantised model, it is the distance from the float original."""
    peer_error: float | None = None


@dataclass
class Result:
    model: str
    peer_ms: float
    tensorkiln_ms: float
    ratio: float
    error: float
    peer_error: float | None
    cost: Cost
    misses: list[str]


def find_model(name: str) -> Path:
    path = MADE_MODELS / f"{name}.onnx"
    if not path.exists():
        print(f"making {name} ...", file=sys.stderr, flush=True)
        command = [DEV_HOME / "venv-torch" / "bin" / "python", HERE / "make_onnx_models.py", MADE_MODELS, name]
        made = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if made.returncode != 0:
            raise SystemExit(f"{made.stderr}\ncannot make {name}")
    return path


def start_peer(path: Path) -> Run:
    """ONNX Runtime as it comes, with all its optimisations, but on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return partial(onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run, None)


def compile_apart(model: Path, library: Path, target: str) -> Cost:
    command = [Path(tk.__file__).with_name("kiln"), "compile", model, "-o", library, "--target", target]
    child = subprocess.run([sys.executable, "-S", "-c", MEASURE, *map(str, command)], capture_output=True, text=True)
    if child.returncode != 0:
        raise SystemExit(child.stderr.strip() or f"{model.stem}: the compiler was killed")
    seconds, peak = map(float, child.stdout.split())
    return Cost(seconds, peak / 1e6, 3 * model.stat().st_size / 1e6 + 300)


def make_feeds(name: str, length: int, seed: int) -> Feeds:
    random = np.random.default_rng(seed)
    if name == "minilm":
        tokens = random.integers(1000, 30000, (1, length))
        return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    if name == "whisper_tiny_encoder":
        return {"input_features": random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)}
    if name == "vit_base":
        return {"pixel_values": random_images(1, 224, seed)}
    return {"image": random_images(1, IMAGE_SIDES[name], seed)}


def distance(run: Run, original: Run, samples: list[Feeds]) -> float:
    """The root of the mean square difference, as a share of that of the original's outputs."""
    got, expected = (np.array([it(feeds)[0] for feeds in samples], np.float64) for it in (run, original))
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def check_one_pass(name: str, length: int, ours: Run, peer: Run) -> Trial:
    label, original = f"{name} at {length}" if length else name, QUANTIZED.get(name, name)
    samples = [make_feeds(original, length, 10 + seed) for seed in range(QUANTIZED_SAMPLES if name in QUANTIZED else 2)]

    def work(run: Run) -> object:
        return run(samples[0])

    if name in QUANTIZED:
        floats = start_peer(find_model(original))
        return Trial(label, work, distance(ours, floats, samples), distance(peer, floats, samples))
    tolerance = TRAINED_TOLERANCE if name in TRANSFORMERS else TOLERANCE
    return Trial(label, work, require_agreement(label, PEER, [*map(ours, samples)], [*map(peer, samples)], tolerance))


def generate(run: Run, empty_cache: Feeds) -> Arrays:
    """The logits of each new token. The likeliest is fed back, and so is the key-value cache."""
    cache, tokens, known, scores = empty_cache, PROMPT, 0, []
    for _ in range(NEW_TOKENS):
        positions = np.arange(known, known := known + len(tokens))[None]
        feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, known), np.int64)}
        logits, *present = run(feeds | {"position_ids": positions} | cache)
        cache, tokens = dict(zip(cache, present, strict=True)), [int(logits[0, -1].argmax())]
        scores.append(logits[0, -1])
    return scores


def check_generation(name: str, session: tk.Session, ours: Run, peer: Run) -> Trial:
    empty_cache = {
        port.name: np.zeros([size if isinstance(size, int) else 0 for size in port.shape], port.dtype)
        for port in session.inputs
        if port.name.startswith("past_key_values")
    }
    work = partial(generate, empty_cache=empty_cache)
    got, expected = work(ours), work(peer)
    if not np.array_equal(np.argmax(got, 1), np.argmax(expected, 1)):
        raise SystemExit(f"{name}: the tokens are {np.argmax(got, 1)}, but {PEER}'s are {np.argmax(expected, 1)}")
    error = require_agreement(name, PEER, [[step] for step in got], [[step] for step in expected], TRAINED_TOLERANCE)
    return Trial(f"{name}, {NEW_TOKENS} tokens", work, error)


def judge(trial: Trial, peer_time: float, our_time: float, cost: Cost) -> Result:
    ratio = peer_time / our_time
    goals = {
        "speed": ratio >= (0.95 if trial.peer_error is None else 1),
        "accuracy": trial.peer_error is None or trial.error <= 1.1 * trial.peer_error,
        "compile time": cost.compile_s < LONGEST_COMPILE_SECONDS,
        "compile memory": cost.compile_mb < cost.allowed_mb,
    }
    misses = [goal for goal, is_met in goals.items() if not is_met]
    return Result(trial.name, 1e3 * peer_time, 1e3 * our_time, ratio, trial.error, trial.peer_error, cost, misses)


def race(name: str, target: str, seconds: float) -> list[Result]:
    path = find_model(name)
    with tempfile.TemporaryDirectory() as folder:
        cost = compile_apart(path, Path(folder) / "model.so", target)
        session, peer = tk.Session(Path(folder) / "model.so"), start_peer(path)

    def ours(feeds: Feeds) -> Arrays:
        return list(session.run(feeds).values())

    if name == "distilgpt2":
        trials = [check_generation(name, session, ours, peer)]
    else:
        lengths = SEQUENCE_LENGTHS if name.startswith("minilm") else (0,)
        trials = [check_one_pass(name, length, ours, peer) for length in lengths]
    results = []
    for trial in trials:
        peer_time, our_time = alternate([partial(trial.work, peer), partial(trial.work, ours)], seconds, 0)
        results.append(judge(trial, peer_time, our_time, cost))
    return results


def format_row(result: Result) -> str:
    peer_error = "" if result.peer_error is None else f"{result.peer_error:.2e}"
    cost = result.cost
    return (
        f"{result.model:<27} {result.peer_ms:8.3f} {result.tensorkiln_ms:8.3f} {result.ratio:6.2f}x "
        f"{result.error:9.2e} {peer_error:>9} {cost.compile_s:6.2f} s "
        f"{cost.compile_mb:5.0f} of {cost.allowed_mb:4.0f} MB  {', '.join(result.misses)}"
    ).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench onnx", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join([*GROUPS, *MODELS])}")
    parser.add_argument("--target", default="host")
    parser.add_argument("--seconds", type=float, default=5, help="of timing for each row")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    names = [name for word in arguments.models or GROUPS for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"no such model: {', '.join(unknown)}")

    print(f"{describe_cpu()}, target {arguments.target}, one thread, {PEER} {onnxruntime.__version__}")
    print(f"{'model':<27}   ORT ms  ours ms   ratio     error     ORT's  compile      its memory  misses")
    results, failures = [], 0
    for name in names:
        try:
            rows = race(name, arguments.target, arguments.seconds)
        except (SystemExit, tk.Error) as failure:
            print(failure, file=sys.stderr, flush=True)
            failures += 1
        else:
            print("\n".join(map(format_row, rows)), flush=True)
            results += rows
    if results:
        print(f"geometric mean {statistics.geometric_mean(result.ratio for result in results):.2f}x")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
