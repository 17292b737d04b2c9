"""ONNX Runtime's settings. Most tune its interpreter, and so are kept here but change nothing."""

import enum
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorkiln._session import MOST_THREADS
from tensorkiln.compat.onnxruntime._errors import BadStateError

PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    """All compile alike."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """In both, layers run one after another, each on all threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """The compiler chooses the order in any case."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """Of these, `intra_op_num_threads` and the overrides of dimensions have an effect."""

    intra_op_num_threads: int = 0
    """The threads of each run. 0 means one for each physical core."""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, repr=False)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fixes the inputs' axes of that name. Fixed shapes run faster."""
        self._dims[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry, which changes nothing."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value of an entry that was added."""
        return _entry(self._entries, key)


@dataclass(slots=True)
class RunOptions:
    """With `terminate` set, a run fails before it starts. The rest changes nothing."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry, which changes nothing."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value of an entry that was added."""
        return _entry(self._entries, key)


def get_available_providers() -> list[str]:
    """Only the CPU's."""
    return [PROVIDER]


def get_all_providers() -> list[str]:
    """Only the CPU's."""
    return [PROVIDER]


def get_device() -> str:
    """Always `CPU`."""
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Does nothing, since nothing is logged."""


def set_default_logger_verbosity(level: int) -> None:
    """Does nothing, since nothing is logged."""


def disable_telemetry_events() -> None:
    """Does nothing, since there is no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Does nothing, since no provider needs a library."""


def set_seed(seed: int) -> None:
    """Does nothing, since random operators are refused."""


def check_providers(providers: Sequence[Any] | None) -> None:
    """Like ONNX Runtime, warns of those that are absent and goes on with the CPU."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) and provider else provider
        if name != PROVIDER:
            warnings.warn(f"the provider {name!r} is not available, so {PROVIDER!r} runs the model", stacklevel=3)


def warn_of_unwritten_files(options: Any) -> None:
    if options.enable_profiling:
        warnings.warn("enable_profiling writes no profile; use `kiln bench --profile`", stacklevel=3)
    if options.optimized_model_filepath:
        warnings.warn("optimized_model_filepath is not written; the cache keeps the compiled model", stacklevel=3)


def count_threads(options: Any) -> int:
    """Takes ONNX Runtime's own options too."""
    count: int = options.intra_op_num_threads
    return min(count if count > 0 else _count_physical_cores(), MOST_THREADS)


def _count_physical_cores() -> int:
    cpus = os.sched_getaffinity(0)
    try:
        return len(
            {Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text() for cpu in cpus}
        )
    except OSError:
        return len(cpus)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise BadStateError(f"the options have no entry {key!r}; add it first")
    return entries[key]
