import json
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike, NDArray

from tensorkiln import _native
from tensorkiln._compile import Library
from tensorkiln._errors import Error
from tensorkiln._paths import StrPath, encode_path
from tensorkiln._ports import TensorInfo, fit_feeds, read_ports

_MOST_THREADS = 1024


class Session:
    """Runs a compiled library: the result of `compile`, or the path of a saved `.so`.

    `run` releases the GIL, and several threads may call it at once.
    """

    def __init__(self, library: Library | StrPath, threads: int = 1) -> None:
        if not isinstance(threads, Integral) or not 1 <= int(threads) <= _MOST_THREADS:
            raise Error(f"threads must be from 1 to {_MOST_THREADS}, not {threads!r}")
        if isinstance(library, Library):
            self._name: str = library._name
            self._native: _native.Session = _native.Session(library._native, int(threads))
        else:
            path = encode_path(library, "a session takes the result of tensorkiln.compile, or the path of a .so")
            self._name = os.fsdecode(path)
            self._native = _native.Session(path, int(threads))
        summary = json.loads(self._native.summary())
        self._inputs: list[TensorInfo] = read_ports(summary["inputs"])
        self._outputs: list[TensorInfo] = read_ports(summary["outputs"])
        self._native.bind(*([(p.name, p.shape, p.dtype) for p in ports] for ports in (self._inputs, self._outputs)))

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._outputs)

    def run(self, feeds: Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Takes arrays by name, or in the order of `inputs`. Returns new arrays by name, in the order of `outputs`.

        Each array must have its input's type and shape. Dense arrays are read in place.
        """
        results = self._native.run(feeds)
        if results is None:
            try:
                arrays = fit_feeds(feeds, self._inputs)
            except Error as error:
                raise Error(f"{self._name}: {error}") from None
            results = self._native.run(arrays)
            assert results is not None
        return results

    def reset(self) -> None:
        """Puts a stateful model's state back to its first value."""
        self._native.reset()
