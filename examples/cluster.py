"""Compiles models for several boards, and tunes one, on a Dask cluster.

    pip install '.[dask]'
    python examples/cluster.py [tcp://SCHEDULER:8786] [--models MODEL...] [--budget 20s]

Without an address it starts a cluster on this machine. Each worker needs the same release of Tensorkiln.
"""

import argparse
from pathlib import Path

from distributed import Client

import tensorkiln as tk

BOARDS = ["rpi4", "rpi5", "graviton3"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scheduler", nargs="?")
    parser.add_argument("--models", nargs="+", default=["zoo:mobilenet_v2", "zoo:squeezenet_v1.1"])
    parser.add_argument("--budget", default="20s", help="for tuning the first model")
    arguments = parser.parse_args()
    models = {model[4:] if model.startswith("zoo:") else Path(model).stem: model for model in arguments.models}
    first = next(iter(models))

    folder = Path("libraries")
    folder.mkdir(exist_ok=True)
    with (
        Client(arguments.scheduler)
        if arguments.scheduler
        else Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client
    ):
        executor = client.get_executor()
        jobs = {f"{name}-{board}": (model, {"target": board}) for name, model in models.items() for board in BOARDS}
        for name, library in zip(jobs, tk.compile_many(jobs.values(), executor), strict=True):
            library.save(folder / f"{name}.so")
        report = tk.tune(models[first], folder / "records.jsonl", budget=arguments.budget, executor=executor)
    print(f"{len(jobs)} libraries are in {folder}; tuned, {first} is {report['speedup']:.2f} times as fast")


if __name__ == "__main__":
    main()
