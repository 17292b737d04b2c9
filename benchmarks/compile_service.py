"""Measures what the cache and a second worker save. Run it on an otherwise idle machine."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tensorkiln as tk
from race_course import FAMILIES
from racing import describe_cpu

KILN = Path(tk.__file__).with_name("kiln")
CACHED = ["mobilenet_v2", "mobilenet_v2_int8", "resnet50", "inception_v3", "minilm_128"]
LISTED = ["densenet-121", "inception_v3", "resnet-50", "resnet-18", "mobilenet_v2", "mobilenet", "squeezenet_v1.1"]


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_cache(model: Path, repeats: int) -> list[float]:
    """The medians of the whole command: with an empty cache, with the library in it, and without a cache."""
    samples = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:

            def command(*flags: str, folder: str = folder) -> float:
                words = [
                    str(KILN),
                    "compile",
                    str(model),
                    "-o",
                    f"{folder}/{len(list(Path(folder).iterdir()))}.so",
                    *flags,
                ]
                environment = os.environ | {"KILN_CACHE_DIR": f"{folder}/cache", "KILN_CACHE_SIZE": "2G"}
                return seconds_of(lambda: subprocess.run(words, env=environment, check=True, capture_output=True))

            samples.append([command(), command(), command("--no-cache")])
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def time_workers(count: int) -> float:
    """The processes are started before the clock is."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        tk.compile_many(["zoo:squeezenet_v1.0"] * count, pool, cache=False, workers=1)
        models = [(f"zoo:{name}", {"dtype": dtype}) for name in LISTED for dtype in ("int8", "float32")]
        return seconds_of(lambda: tk.compile_many(models, pool, cache=False, workers=1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench compile", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print(f"{describe_cpu()}\n{'model':<20} empty cache, s  cached, s  sooner  no cache, s")
    for entrant in (it for family in FAMILIES.values() for it in family if it.name in CACHED):
        cold, cached, without = time_cache(entrant.path(), repeats)
        print(f"{entrant.name:<20} {cold:14.2f} {cached:10.3f} {cold / cached:6.1f}x {without:12.2f}", flush=True)
    pairs = [(time_workers(1), time_workers(2)) for _ in range(repeats)]
    one, two = (statistics.median(column) for column in zip(*pairs, strict=True))
    print(f"{2 * len(LISTED)} models: {one:.1f} s on one single-threaded worker, {two:.1f} s on two: {one / two:.2f}x")


if __name__ == "__main__":
    main()
