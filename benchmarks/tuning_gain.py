"""Tunes each model of the race, and then times it beside its untuned self. Run it on an otherwise idle machine."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import tensorkiln as tk
from race_course import FAMILIES, Entrant, make_feeds
from racing import TOLERANCE, alternate, describe_cpu, difference

PAIRS = 5
"""Of fresh sessions, since the memory that one happens to get can favour it."""


def measure(entrant: Entrant, records: Path, arguments: argparse.Namespace) -> float:
    path, threads = entrant.path(), arguments.threads
    options: dict[str, Any] = {
        "shapes": None if entrant.model == "minilm" else entrant.work[0],
        "constants": entrant.constants,
    }
    untuned = tk.compile(path, **options)
    work = [make_feeds(entrant, untuned.summary["inputs"], part, 0) for part in entrant.work]
    work = [{port.name: feeds[port.name] for port in untuned.inputs} for feeds in work]
    report = tk.tune(path, records, budget=arguments.budget, threads=threads, feeds=work[len(work) // 2], **options)
    tuned = tk.compile(path, records=records, **options)

    def time_pair() -> float:
        sessions = [tk.Session(library, threads=threads) for library in (untuned, tuned)]
        expected, got = (list(session.run(work[0]).values()) for session in sessions)
        if difference(got, expected) > TOLERANCE:
            raise SystemExit(f"{entrant.name}: tuning has changed the outputs")
        runs = [lambda session=session: [session.run(feeds) for feeds in work] for session in sessions]
        before, after = alternate(list(runs), max(1, report["untuned_ms"] / 100), pause=0 if threads == 1 else 0.01)
        return before / after

    # With no choice kept, the two libraries are the same bytes.
    gain = statistics.median(time_pair() for _ in range(PAIRS)) if report["kept"] else 1.0
    counts = f"{report['seconds']:7.0f} {report['candidates']:10} {report['wrong']:5} {report['kept']:4}"
    print(f"{entrant.name:<21} {counts} {report['speedup']:7.3f} {gain:8.3f}", flush=True)
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tuning", description=__doc__)
    parser.add_argument("models", nargs="*", help="models or families of the race; by default all")
    parser.add_argument("--budget", default="2m")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder to leave each model's records in")
    arguments = parser.parse_args()
    print(
        f"{describe_cpu()}, threads {arguments.threads}\n{'model':<21} seconds candidates wrong kept claimed measured"
    )
    gains = []
    with tempfile.TemporaryDirectory() as folder:
        for family, entrants in FAMILIES.items():
            for entrant in entrants:
                if (not arguments.models or {entrant.name, family} & set(arguments.models)) and entrant.path().exists():
                    gains.append(
                        measure(entrant, (arguments.keep or Path(folder)) / f"{entrant.name}.jsonl", arguments)
                    )
    print(f"geometric mean {statistics.geometric_mean(gains):.3f}, from {min(gains):.3f} to {max(gains):.3f}")


if __name__ == "__main__":
    main()
