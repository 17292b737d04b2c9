"""Compiles models for several boards, and tunes one, on a Dask cluster.

    pip install '.[dask]'
    python examples/cluster.py [tcp://SCHEDULER:8786]

Without an address it starts a cluster on this machine. Each worker needs the same release of Tensorkiln.
"""

import sys
from pathlib import Path

from distributed import Client

import tensorkiln as tk

NETWORKS = ["mobilenet_v2", "squeezenet_v1.1"]
BOARDS = ["rpi4", "rpi5", "graviton3"]


def main() -> None:
    folder = Path("libraries")
    folder.mkdir(exist_ok=True)
    with (
        Client(sys.argv[1])
        if len(sys.argv) > 1
        else Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client
    ):
        jobs = {f"{name}-{board}": (f"zoo:{name}", {"target": board}) for name in NETWORKS for board in BOARDS}
        for name, library in zip(jobs, tk.compile_many(jobs.values(), client.get_executor()), strict=True):
            library.save(folder / f"{name}.so")
        report = tk.tune(f"zoo:{NETWORKS[0]}", folder / "records.jsonl", budget="20s", executor=client.get_executor())
    print(f"{len(jobs)} libraries are in {folder}; tuned, {NETWORKS[0]} is {report['speedup']:.2f} times as fast")


if __name__ == "__main__":
    main()
