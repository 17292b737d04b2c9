"""Fuzzes Tensorkiln's readers. Each keeps its corpus from one run to the next, and stops at its first finding."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import LARGEST_SEED, write_seeds

# The sanitizers make a reader several times as slow, and add to its memory.
LIMITS = ["-timeout=60", "-rss_limit_mb=4096", "-malloc_limit_mb=2048", f"-max_len={LARGEST_SEED}"]
# A finding that is repeated without this shows where its memory came from.
ENVIRONMENT = {"ASAN_OPTIONS": "malloc_context_size=0"}


def fuzz(fuzzer, home, name, seconds):
    corpus, findings, log = home / "corpus" / name, home / "findings", home / f"{name}.log"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    command = [fuzzer, f"--reader={name}", f"-max_total_time={seconds}", f"-artifact_prefix={findings}/{name}-"]
    command += [*LIMITS, "-entropic_scale_per_exec_time=1", corpus, home / "seeds" / name]
    with log.open("w") as output:
        status = subprocess.call(command, stderr=output, cwd=home, env=ENVIRONMENT | os.environ)
    text = log.read_text(errors="replace")
    if status == 0:
        runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", text)[-1]
        print(f"{name}: no finding in {seconds} s; {int(runs):,} inputs reached {int(edges):,} edges", flush=True)
    else:
        inputs = " ".join(re.findall(r"Test unit written to (.*)", text))
        print(f"{name}: FINDING; see {log}, and repeat it with {fuzzer} --reader={name} {inputs}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("fuzzer", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("home", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the readers to fuzz (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each (default 600)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many run at once")
    arguments = parser.parse_intermixed_args()
    known = subprocess.run([arguments.fuzzer], capture_output=True, text=True, check=False).stdout.split()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no reader {', '.join(unknown)}; choose from {', '.join(known)}")
    if not all((arguments.home / "seeds" / name).exists() for name in known):
        write_seeds(arguments.home / "seeds")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = pool.map(
            lambda name: fuzz(arguments.fuzzer, arguments.home, name, arguments.seconds), arguments.names or known
        )
        return 0 if all(list(passed)) else 1


if __name__ == "__main__":
    sys.exit(main())
