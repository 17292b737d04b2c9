"""Compiles random valid graphs, and compares each with its framework and with the reference interpreter.

A seed decides a model of several graphs, its inputs, the level of optimisation and the number of threads. Seeds take
turns among the formats and among the instruction sets that can run here. Ctrl-C prints the counts so far.
"""

import argparse
import contextlib
import sys
from pathlib import Path

from differential.machines import MACHINES
from differential.sweep import FORMAT_ROTATION, Tally, jobs_for, sweep
from differential.trial import DRAFTS, GRAPHS_PER_MODEL
from harness import ROOT


def names_among(known):
    def parse(text):
        names = list(known) if text == "all" else text.split(",")
        if unknown := set(names) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)} or all")
        return names

    return parse


def table(tally):
    rows = [["", *DRAFTS]]
    rows += [[target, *(tally.agreed[name, target] for name in DRAFTS)] for target in MACHINES]
    return "\n".join(f"{first:18}" + "".join(f"{cell:>12}" for cell in cells) for first, *cells in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=400, help=f"graphs; each seed makes {GRAPHS_PER_MODEL}")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--format", type=names_among(DRAFTS), default=FORMAT_ROTATION, help="these take turns")
    parser.add_argument("--target", type=names_among(MACHINES), help="run each graph on all of these")
    parser.add_argument("--keep-in", type=Path, default=ROOT / "build/random_models", help="for the models that fail")
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed - (-arguments.count // GRAPHS_PER_MODEL))
    total, done = Tally(), 0
    with contextlib.suppress(KeyboardInterrupt):
        for tally in sweep(jobs_for(seeds, arguments.format, arguments.target), arguments.keep_in):
            total.add(tally)
            for finding in tally.findings:
                print(finding, flush=True)
            if (done := done + 1) % 50 == 0:
                print(f"{done} of {len(seeds)} seeds, {len(total.findings)} failed", file=sys.stderr, flush=True)
    print(table(total))
    print(f"{done * GRAPHS_PER_MODEL} graphs of {total.nodes} nodes from {done} seeds:", end=" ")
    print(f"{total.agreed.total()} comparisons agree, and {len(total.findings)} models fail.")
    return 1 if total.findings or done < len(seeds) else 0


if __name__ == "__main__":
    sys.exit(main())
