import json
import numbers
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from tensorkiln import _native
from tensorkiln._compile import Model, compile, encode_options, give_notices, read_source
from tensorkiln._errors import Error
from tensorkiln._fitting import fit_feeds
from tensorkiln._jobs import Job, ModelAbsentError, take_executor
from tensorkiln._paths import StrPath, encode_path

Report = dict[str, Any]
Progress = Callable[[float, int, int], object]

_LONGEST_JOB_SECONDS = 30.0
"""What a worker that dies can take with it."""
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def tune(
    model: Model,
    records: StrPath,
    *,
    budget: float | str = "2m",
    threads: int = 1,
    feeds: Any = None,
    executor: Executor | str | None = None,
    jobs: int = 2,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Measures other algorithms, tiles and thread splits, as `kiln tune` does, and returns what its `--json` prints.

    Args:
        model: Anything that `compile` takes.
        records: The file to add to, for `compile(records=...)`. What it holds is not measured again.
        budget: Seconds, or a time such as `90s`, `2m` or `1h`.
        threads: How many the model will run on.
        feeds: Inputs to measure with, as for `Session.run`. By default they are noise.
        executor: Any `concurrent.futures.Executor`, or a Dask client. Its workers measure on their own CPUs.
        jobs: With an executor, among how many jobs at a time the layers are shared.
        progress: Called now and then with the seconds spent, the candidates measured and the choices kept. By default
            these are shown if standard error is a terminal.
        options: The keywords of `compile`. With `on`, a board measures.

    Raises:
        Error: The model, an option or the file of records is bad.
    """
    seconds = _parse_budget(budget)
    for name, count in {"threads": threads, "jobs": jobs}.items():
        if not isinstance(count, numbers.Integral) or not 1 <= int(count) < 2**31:
            raise Error(f"{name} must be a positive integer, not {count!r}")
    path = encode_path(records, "records must be a file's path")
    pool = take_executor(executor, options)
    source = read_source(model, options.get("shapes"))
    arrays = [] if feeds is None else fit_feeds(feeds, compile(source, **options).inputs)
    line = _ProgressLine(seconds)
    try:
        if pool is None:
            encoded = encode_options(source, options | {"records": os.fsdecode(path)})
            text = _native.tune(
                source.content, source.is_path, encoded, seconds, threads, 0, 1, arrays, progress or line
            )
            report: Report = json.loads(text)
        else:
            share = _Share(Job.of(source, options), seconds, int(threads), 0, int(jobs), arrays, time.time() + seconds)
            report = _SharedTuning(pool, share, path, progress or line).run()
    finally:
        line.show("")
    give_notices(report)
    return report


def _parse_budget(budget: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*(?:e-?\d+)?|\.\d+)([a-z]*)", str(budget))
    if match is None or match[2] not in _UNITS:
        raise Error(f"the budget {budget!r} is not a time; give seconds, or write it as '90s', '2m' or '1h'")
    return float(match[1]) * _UNITS[match[2]]


class _ProgressLine:
    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._shown = ""

    def __call__(self, seconds: float, candidates: int, kept: int) -> None:
        self.show(f"tuning: {seconds:.0f} of {self._budget:.0f} s, {candidates} candidates measured, {kept} kept")

    def show(self, text: str) -> None:
        if sys.stderr is not None and sys.stderr.isatty() and (text or self._shown):
            print(f"\r{'':{len(self._shown)}}\r{text}", end="", file=sys.stderr, flush=True)
            self._shown = text


@dataclass(frozen=True)
class _Share:
    job: Job
    seconds: float
    threads: int
    number: int
    count: int
    arrays: list[NDArray[Any]]
    deadline: float
    """For a job that has had to queue. One that starts later still plays one round, so clocks need not agree."""


def _tune_share(share: _Share) -> tuple[Report, bytes]:
    """On the worker. Returns the report and the new records."""
    source = share.job.source
    with share.job.opened() as (options, records):
        _native.append_records(os.fsencode(records), b"")  # Mends a torn last line.
        known = records.stat().st_size
        seconds = min(share.seconds, max(share.deadline - time.time(), 1e-3))
        settings = (seconds, share.threads, share.number, share.count, share.arrays)
        report = _native.tune(source.content, source.is_path, options, *settings, lambda *_: None)
        return json.loads(report), records.read_bytes()[known:]


class _SharedTuning:
    """Gives each share of the layers one short job after another, and stores what each brings back."""

    def __init__(self, pool: Executor, first: _Share, records: bytes, progress: Progress) -> None:
        self._pool = pool
        self._first = first
        self._records = records
        self._progress = progress
        self._start = time.monotonic()
        self._running: dict[Future[tuple[Report, bytes]], _Share] = {}
        self._reports: list[tuple[int, Report]] = []

    def run(self) -> Report:
        _native.append_records(self._records, b"")
        try:
            for number in range(self._first.count):
                self._submit(
                    replace(self._first, number=number, seconds=min(self._first.seconds, _LONGEST_JOB_SECONDS))
                )
            self._collect()
            latest = dict(self._reports).values()
            # Alone, and with all shares' choices, so that it is the user's model that is put to the final test.
            self._submit(replace(self._first, count=1, seconds=0))
            self._collect()
        finally:
            for future in self._running:
                future.cancel()
        name, last = os.fsdecode(self._records), self._reports[-1][1]
        return last | {
            "records": name,
            "seconds": self._spent(),
            "candidates": self._total("candidates"),
            "wrong": self._total("wrong"),
            "finished": all(report["finished"] for report in latest),
            "notices": [f"{name}: {notice.partition(': ')[2]}" for notice in last["notices"]],
        }

    def _spent(self) -> float:
        return time.monotonic() - self._start

    def _total(self, key: str) -> int:
        return sum(report[key] for _, report in self._reports)

    def _submit(self, share: _Share) -> None:
        job = self._first.job.with_records(os.fsdecode(self._records))
        self._running[self._pool.submit(_tune_share, replace(share, job=job))] = share

    def _collect(self) -> None:
        """After a failure, what the other jobs bring back is still stored."""
        failures = []
        while self._running:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                share = self._running.pop(future)
                if isinstance(future.exception(), ModelAbsentError):
                    if self._first.job.source.is_path:
                        self._first = replace(self._first, job=self._first.job.with_content())
                    self._submit(share)
                    continue
                if future.exception() is not None:
                    failures.append(future)
                    continue
                report, lines = future.result()
                _native.append_records(self._records, lines)
                self._reports.append((share.number, report))
                kept = (
                    sum(report["kept"] for report in dict(self._reports).values()) if share.seconds else report["kept"]
                )
                self._progress(self._spent(), self._total("candidates"), kept)
                # A much shorter job would be little more than its start and its final test.
                left = self._first.seconds - self._spent()
                if share.seconds and not (report["finished"] or failures) and left > _LONGEST_JOB_SECONDS / 4:
                    self._submit(replace(share, seconds=min(left, _LONGEST_JOB_SECONDS)))
        if failures:
            failures[0].result()
