"""Compiles and checks graphs of two sizes, on a small stack, and prints how CPU time and memory grow."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import tensorkiln as tk
from long_graphs import GRAPHS

KILN = Path(tk.__file__).with_name("kiln")
STACK_BYTES = 512 << 10


def cost(folder: Path, seconds: int, *arguments: str) -> tuple[float, float] | None:
    """CPU seconds and the most megabytes in use, or None if the command crashed or ran out of time."""
    limits = ["prlimit", f"--stack={STACK_BYTES}", f"--cpu={seconds}"]
    # Measured by a small parent, as a child's peak starts at its parent's size.
    command = ["time", "--quiet", "--format=%U %S %M", "--output=cost", *limits, str(KILN), *arguments]
    status = subprocess.call(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    user, system, kilobytes = map(float, (folder / "cost").read_text().split())
    return (max(user + system, 0.01), kilobytes / 1024) if status in (0, 1, 2) else None


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench scaling", description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), metavar="GRAPH", help=", ".join(GRAPHS))
    parser.add_argument("--nodes", type=int, default=100_000, help="of the larger graph; the smaller has a tenth")
    parser.add_argument("--seconds", type=int, default=300, help="the most CPU time for one command")
    arguments = parser.parse_args()
    print(f"{'graph':<20}{'verb':<9}{'seconds':>8}{'growth':>8}{'MB':>8}{'growth':>8}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for graph in arguments.graphs:
            (folder / "small").write_bytes(GRAPHS[graph](arguments.nodes // 10))
            (folder / "large").write_bytes(GRAPHS[graph](arguments.nodes))
            for verb, *options in (("compile", "-o", "m.so", "--no-cache"), ("check",)):
                small, large = (cost(folder, arguments.seconds, verb, model, *options) for model in ("small", "large"))
                figures = "  FAILED"
                if small and large:
                    figures = f"{large[0]:8.2f}{large[0] / small[0]:8.1f}{large[1]:8.0f}{large[1] / small[1]:8.1f}"
                print(f"{graph:<20}{verb:<9}{figures}", flush=True)


if __name__ == "__main__":
    main()
