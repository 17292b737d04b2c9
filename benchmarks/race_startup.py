"""Compares the time to load a model and to get its first result, from a C program, with the peers' from Python.

Each figure is the median of fresh processes, with the files in the page cache. Imports are not counted.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import tensorkiln as tk
from engines import Feeds
from race_all import PEERS, Engine
from race_course import made, make_feeds
from racing import HERE, describe_cpu

MODELS = ("mobilenet_v2", "resnet50", "mobilenet_v2_int8", "resnet50_int8")
MODULES = {"LiteRT": "ai_edge_litert.interpreter", "ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}
REPEATS = 3
SPARE_BYTES = 3 << 20


def time_peer(name: str, model: Path, feeds: Feeds) -> tuple[float, float]:
    engine = Engine(name, {})
    try:
        engine.ask("preload", MODULES[name])
        load = engine.ask("start", name, {"model": model}, None)
        start = time.perf_counter()
        engine.ask("answer", [feeds])
        return load, load + time.perf_counter() - start
    finally:
        engine.close()


def time_ours(program: Path, library: Path, threads: int) -> dict[str, float]:
    runs = [json.loads(subprocess.check_output([program, library, str(threads)])) for _ in range(REPEATS)]
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def main() -> None:
    argparse.ArgumentParser(prog="./dev bench startup", description=__doc__).parse_args()
    print(describe_cpu())
    with tempfile.TemporaryDirectory() as folder:
        program, saved = Path(folder) / "startup", Path(folder) / "model.so"
        source = [HERE / "startup.c", f"-I{HERE.parent / 'include'}"]
        subprocess.run(["clang-22", "-O2", *map(str, source), "-ldl", "-o", program], check=True)
        for entrant in made(*MODELS):
            library = tk.compile(path := entrant.path())
            library.save(saved)
            ours = time_ours(program, saved, 1)
            allowed = saved.stat().st_size + ours["needed"] + SPARE_BYTES
            print(
                f"{entrant.name}\n  Tensorkiln    load {1e3 * ours['load']:7.2f} ms, first result "
                f"{1e3 * ours['first']:6.1f} ms, peak {ours['peak'] / 1e6:.1f} of {allowed / 1e6:.1f} MB, "
                f"CPU when idle with two threads {time_ours(program, saved, 2)['idle']:.2%}"
            )
            feeds = make_feeds(entrant, library.summary["inputs"], {}, 0)
            for name in PEERS[path.suffix]:
                runs = [time_peer(name, path, feeds) for _ in range(REPEATS)]
                load, first = map(statistics.median, zip(*runs, strict=True))
                print(f"  {name:<13} load {1e3 * load:7.2f} ms, first result {1e3 * first:6.1f} ms", flush=True)


if __name__ == "__main__":
    main()
