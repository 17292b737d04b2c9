"""Races `--offload vulkan` against ncnn's Vulkan back end, in float32 on the same device, and our own CPU kernels.

KILN_VISIBLE_DEVICES chooses the device. Outputs are checked against ONNX Runtime first, and a time includes the copies
to and from the device. A ratio is the other's median time over that of Tensorkiln on the device, so above 1 is a win.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import tensorkiln as tk
from race_all import FEWEST_TURNS, OURS, TURN_SECONDS, Engine, convert_for_ncnn
from race_course import Entrant, make_feeds
from racing import TOLERANCE, describe_cpu, require_agreement

MODELS = ["mobilenet_v2", "resnet18"]
ON_DEVICE = "Tensorkiln on the device"


def take_turns(engines: dict[str, Engine], seconds: float) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in engines}
    end, turns = time.perf_counter() + seconds, 0
    while turns < FEWEST_TURNS or time.perf_counter() < end:
        for name, engine in engines.items():
            times[name] += engine.ask("turn", TURN_SECONDS)
        turns += 1
    return {name: statistics.median(samples) for name, samples in times.items()}


def race(name: str, folder: Path, seconds: float) -> None:
    entrant = Entrant(name, name)
    library = tk.compile(entrant.path(), offload="vulkan:require")
    library.save(folder / "device.so")
    tk.compile(entrant.path()).save(folder / "cpu.so")
    device = tk.Session(library).device
    samples = [[make_feeds(entrant, library.summary["inputs"], {}, seed)] for seed in (1, 0)]
    setups = {
        "ONNX Runtime": ("ONNX Runtime", {"model": entrant.path()}),
        ON_DEVICE: (OURS, {"model": folder / "device.so"}),
        "ncnn on the device": ("ncnn", {"model": convert_for_ncnn(entrant.path(), samples[0][0]), "device": device}),
        "Tensorkiln on one core": (OURS, {"model": folder / "cpu.so"}),
    }
    print(f"{name} on {device}, with {library.partitions.device_share:.1%} of its arithmetic there", flush=True)
    with contextlib.ExitStack() as stack:
        engines, answers = {}, {}
        for label, (kind, setup) in setups.items():
            engine = Engine(kind, {})
            stack.callback(engine.close)
            try:
                engine.ask("start", kind, setup, None)
                answers[label] = [engine.ask("answer", sample) for sample in samples]
            except RuntimeError as error:
                if kind != "ncnn":
                    raise
                print(f"  {label} does not run: {error}")
                continue
            require_agreement(f"{name}, {label}", "ONNX Runtime", answers[label], answers["ONNX Runtime"], TOLERANCE)
            engines[label] = engine
        del engines["ONNX Runtime"]
        times = take_turns(engines, seconds)
    for label, median in times.items():
        print(f"  {label:26}{1e3 * median:10.1f} ms{median / times[ON_DEVICE]:8.3g}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench vulkan", description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS, metavar="MODEL", help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--seconds", type=float, default=10, help="for each model (default 10)")
    arguments = parser.parse_args()
    print(describe_cpu())
    try:
        for name in arguments.names:
            with tempfile.TemporaryDirectory() as folder:
                race(name, Path(folder), arguments.seconds)
    except tk.Error as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
