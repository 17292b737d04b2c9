"""Measures the time and the peak memory of `kiln check`, start-up included. Run it on an otherwise idle machine.

The exit status is 1 if any model takes 0.3 s or 100 MB.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tensorkiln as tk
from race import find_model

MODELS = ["mobilenet_v2", "mobilenet_v2_int8", "mobilenet_v2_100_224_int8", "mobilenet_v2_100_224_uint8"]
MOST_SECONDS, MOST_MEGABYTES = 0.3, 100
KILN = Path(tk.__file__).with_name("kiln")

# A child's peak counts the process that it was forked from, so that must be a small one.
REPORT_PEAK = """
import os, sys
silence = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
child = os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=[silence])
print(os.wait4(child, 0)[2].ru_maxrss)
"""


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def megabytes_of(command: list[str]) -> float:
    return int(subprocess.check_output([sys.executable, "-S", "-c", REPORT_PEAK, *command])) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names that race.py knows, or files")
    parser.add_argument("--runs", type=int, default=11)
    arguments = parser.parse_args()
    within_bounds = True
    for name in arguments.models:
        path = find_model(name)
        if not path.exists():
            print(f"{name:32} not found")
            continue
        command = [str(KILN), "check", str(path)]
        seconds = statistics.median(seconds_of(command) for _ in range(arguments.runs))
        megabytes = megabytes_of(command)
        print(f"{name:32} {seconds:6.3f} s {megabytes:6.1f} MB")
        within_bounds &= seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES
    sys.exit(0 if within_bounds else 1)


if __name__ == "__main__":
    main()
