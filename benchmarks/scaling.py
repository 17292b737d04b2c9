"""Compiles and checks graphs of two sizes, on a small stack, and prints how CPU time and memory grow."""

import argparse
import os
import signal
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import tensorkiln as tk
from long_graphs import GRAPHS

KILN = Path(tk.__file__).with_name("kiln")
STACK_BYTES = 512 << 10


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class CommandFailedError(Exception):
    """It crashed or ran out of time."""


class Command:
    """`kiln` at work on one model, which can be paused."""

    def __init__(self, model: Path, arguments: list[str], seconds: int) -> None:
        self.report = model.with_suffix(".cost")
        limits = ["prlimit", f"--stack={STACK_BYTES}", f"--cpu={seconds}"]
        # Measured by a small parent, as a child's peak starts at its parent's size.
        timer = ["time", "--quiet", "--format=%U %S %M", f"--output={self.report}"]
        self.process = subprocess.Popen(
            [*timer, *limits, str(KILN), *arguments, model.name],
            cwd=model.parent,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)

    def ends_within(self, seconds: float) -> bool:
        """Lets it work for that long, and then pauses it."""
        os.killpg(self.process.pid, signal.SIGCONT)
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGSTOP)
            return False
        return True

    def cost(self) -> Cost:
        if self.process.wait() not in (0, 1, 2):
            raise CommandFailedError
        user, system, kilobytes = map(float, self.report.read_text().split())
        return Cost(max(user + system, 0.01), kilobytes / 1024)


def costs(small: Path, large: Path, arguments: list[str], seconds: int) -> tuple[Cost, Cost]:
    """The machine's speed drifts, so the small model's cost is the mean of runs made in pauses of the large one's."""

    def small_cost() -> Cost:
        with Command(small, arguments, seconds) as command:
            return command.cost()

    runs = [small_cost()]
    with Command(large, arguments, seconds) as command:
        while not command.ends_within(3 * runs[0].seconds):
            runs.append(small_cost())
        return Cost(*map(statistics.fmean, zip(*runs, strict=True))), command.cost()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench scaling", description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), metavar="GRAPH", help=", ".join(GRAPHS))
    parser.add_argument("--nodes", type=int, default=100_000, help="of the larger graph; the smaller has a tenth")
    parser.add_argument("--seconds", type=int, default=300, help="the most CPU time for one command")
    arguments = parser.parse_args()
    print(f"{'graph':<22}{'verb':<9}{'seconds':>8}{'growth':>8}{'MB':>8}{'growth':>8}")
    with tempfile.TemporaryDirectory() as name:
        models = Path(name, "small"), Path(name, "large")
        for graph in arguments.graphs:
            for model, nodes in zip(models, (arguments.nodes // 10, arguments.nodes), strict=True):
                model.write_bytes(GRAPHS[graph](nodes))
            for command in (["compile", "-o", "m.so", "--no-cache"], ["check"]):
                try:
                    small, large = costs(*models, command, arguments.seconds)
                    figures = f"{large.seconds:8.2f}{large.seconds / small.seconds:8.1f}"
                    figures += f"{large.megabytes:8.0f}{large.megabytes / small.megabytes:8.1f}"
                except CommandFailedError:
                    figures = "  FAILED"
                print(f"{graph:<22}{command[0]:<9}{figures}", flush=True)


if __name__ == "__main__":
    main()
