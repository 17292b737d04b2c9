"""Compiles and runs truncated and bit-flipped copies of real models. Each must give a result or a clean error."""

import argparse
import collections
import os
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import zlib
from pathlib import Path

import numpy as np

import tensorkiln as tk

SECONDS = 20
MEMORY = 2 << 30
BLOCK = 256
RESULT, ERROR, UNCLEAN = 10, 11, 12


def find_models(folder):
    saved = [path.parent for path in folder.rglob("saved_model.pb")]
    files = [path for path in folder.rglob("*") if path.suffix in (".tflite", ".onnx", ".pb", ".pbtxt", ".tosa")]
    return sorted(saved + [path for path in files if path.parent not in saved])


def damage(content, random):
    if random.random() < 0.2:
        return content[: random.integers(len(content))]
    # A flipped weight shows nothing, so most flips go where the bytes compress well, as a model's structure does.
    starts = random.integers(len(content), size=(random.choice([1, 1, 2, 8]), 32))
    damaged = bytearray(content)
    for choices in starts:
        start = min(choices, key=lambda place: len(zlib.compress(content[place : place + BLOCK], 1)) // 32)
        damaged[min(start + random.integers(BLOCK), len(content) - 1)] ^= 1 << random.integers(8)
    return damaged


def write_copy(model, folder, random):
    copy = folder / model.name
    if model.is_dir():
        shutil.copytree(model, copy, copy_function=shutil.copyfile)
        parts = [copy / "saved_model.pb"] * 4 + sorted(copy.glob("variables/*"))
    else:
        parts = [shutil.copyfile(model, copy)]
    part = parts[random.integers(len(parts))]
    part.write_bytes(damage(part.read_bytes(), random))
    return copy


def use(model, random):
    """In a process of its own."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    signal.alarm(20 * SECONDS)  # For a wait that takes no CPU time.
    try:
        tk.check(model)
        session = tk.Session(tk.compile(model))
        shapes = [[extent if isinstance(extent, int) else 32 for extent in port.shape] for port in session.inputs]
        if sum(np.prod(shape, dtype=float) for shape in shapes) < 1e8:
            ports = zip(session.inputs, shapes, strict=True)
            session.run([random.integers(3, size=shape, dtype=np.uint8).astype(port.dtype) for port, shape in ports])
    except tk.Error as error:
        if "internal error" not in str(error) and model.name in str(error):
            return ERROR
        print(error, flush=True)
        return UNCLEAN
    return RESULT


def try_copy(model, seed, kept):
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        copy = write_copy(model, Path(folder), random)
        if (child := os.fork()) == 0:
            try:
                os._exit(use(copy, random))
            finally:
                traceback.print_exc()
                os._exit(UNCLEAN)
        _, status, usage = os.wait4(child, 0)
        outcome = {RESULT: "result", ERROR: "clean error"}.get(os.waitstatus_to_exitcode(status), "FAILURE")
        if outcome == "FAILURE":
            place = shutil.move(copy, tempfile.mkdtemp(prefix=f"seed-{seed}-", dir=kept))
            print(f"FAILURE with status {os.waitstatus_to_exitcode(status)}: {place}", flush=True)
    return outcome, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of models")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first copy")
    parser.add_argument("--keep", type=Path, help="a folder for the copies that fail (default: a temporary one)")
    arguments = parser.parse_args()
    if not (models := find_models(arguments.models)):
        parser.error(f"there is no model in {arguments.models}")
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    outcomes, seconds, kilobytes = zip(
        *(try_copy(models[seed % len(models)], seed, arguments.keep) for seed in seeds), strict=True
    )
    counts = ", ".join(f"{outcome}: {count}" for outcome, count in collections.Counter(outcomes).items())
    print(f"{len(models)} models; {counts}; at most {max(seconds):.1f} s of CPU and {max(kilobytes) / 1024:.0f} MB")
    return 1 if "FAILURE" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
