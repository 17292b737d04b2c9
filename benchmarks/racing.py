"""What every race needs, whoever the peer is."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]

HERE = Path(__file__).resolve().parent
DEV_HOME = Path(os.environ.get("KILN_DEV_HOME", tempfile.gettempdir()))
MADE_MODELS = DEV_HOME / "benchmark-models"
TOLERANCE = 1e-3  # Networks with random weights magnify rounding.
TURN_SECONDS = 0.05

os.environ["KILN_CACHE_SIZE"] = "0"  # The races time compiling too.


def difference(got: Arrays, expected: Arrays) -> float:
    """The largest, as a share of its output's largest magnitude. NaN counts as infinitely far."""
    pairs = [(a, b.astype(np.float64)) for a, b in zip(got, expected, strict=True)]
    shares = [np.abs(a - b).max() / max(np.abs(b).max(), 1e-30) for a, b in pairs]
    return float(np.nan_to_num(np.max(shares), nan=np.inf))


def alternate(calls: list[Callable[[], object]], seconds: float, pause: float) -> list[float]:
    """Each call's median time. They take short turns, so that the machine's moods touch all alike."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for call, samples in zip(calls, times, strict=True):
            time.sleep(pause)
            call()  # Brings its weights back into the caches.
            turn_end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < turn_end:
                call()
                samples.append(time.perf_counter() - start)
    return [statistics.median(samples) for samples in times]


def describe_cpu() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    vectors = next((name for name in ("avx512f", "avx2") if name in facts.get("flags", "").split()), "128-bit vectors")
    return f"{facts.get('model name', 'unnamed CPU')} (family {facts.get('cpu family', '?')}, {vectors})"


def require_agreement(name: str, peer: str, ours: list[Arrays], theirs: list[Arrays], tolerance: float) -> float:
    """The largest difference over all samples, of which the first two must have equal shapes."""
    error = max(difference(got, expected) for got, expected in zip(ours, theirs, strict=True))
    if error > tolerance:
        raise SystemExit(f"{name}: the outputs differ from {peer}'s by {error:.2g} of their largest magnitude")
    if difference(ours[0], ours[1]) <= 10 * max(error, 1e-5):
        raise SystemExit(f"{name}: the outputs do not depend on the input, so their agreeing proves nothing")
    return error
