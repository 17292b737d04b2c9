"""Runs clang-tidy on every C and C++ source of a build, but for those that passed before and have not changed."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-22"
INCLUDE_FOLDERS = [ROOT / "src", ROOT / "include", ROOT / "tests" / "cpp", ROOT]


@cache
def direct_includes(source: Path) -> list[Path]:
    names = re.findall(r'^#include [<"](.+?)[>"]', source.read_text(), re.MULTILINE)
    candidates = (folder / name for name in names for folder in [source.parent, *INCLUDE_FOLDERS])
    return [path for path in candidates if path.is_file()]


def inputs_of(source: Path) -> list[Path]:
    """The source, the project's headers that it reaches, and the configurations that apply to it."""
    found = {source}
    pending = [source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    return sorted(found | {path for folder in source.parents if (path := folder / ".clang-tidy").is_file()})


def fingerprint(source: Path, command: str, version: str) -> str:
    digest = hashlib.sha256((version + command.replace(str(ROOT), "")).encode())
    for path in inputs_of(source):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("passed", type=Path, help="a folder that remembers what passed")
    arguments = parser.parse_args()
    arguments.passed.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    version = version.split("Host CPU")[0]

    marks = {}
    for entry in json.loads((arguments.build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.is_relative_to(ROOT) and not source.is_relative_to(arguments.build):
            marks[source] = arguments.passed / fingerprint(source, entry["command"], version)
    stale = [source for source, mark in marks.items() if not mark.exists()]

    def passes(source: Path) -> bool:
        command = [CLANG_TIDY, "--quiet", "-p", str(arguments.build), str(source)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        print(f"[{stale.index(source) + 1}/{len(stale)}] {source.relative_to(ROOT)}", flush=True)
        if result.returncode == 0:
            marks[source].touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, stale)).count(False)
    print(f"clang-tidy: {len(marks)} files, {len(marks) - len(stale)} of them unchanged, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
