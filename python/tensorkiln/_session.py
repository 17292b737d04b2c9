import copy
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
from tensorkiln._ports import Signature, TensorInfo, fit_feeds, read_signatures

Feeds = Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]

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
        self._signatures: dict[str, Signature] = read_signatures(json.loads(self._native.summary()))
        self._entries: list[Signature] = list(self._signatures.values())
        for entry in self._entries:
            self._native.bind(*([(port.name, port.dtype) for port in ports] for ports in (entry.inputs, entry.outputs)))

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._entries[0].inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._entries[0].outputs)

    @property
    def signatures(self) -> dict[str, Signature]:
        """The inputs and outputs of each signature that was compiled. The first is the default."""
        return copy.deepcopy(self._signatures)

    def run(self, feeds: Feeds, signature: str | None = None) -> dict[str, NDArray[Any]]:
        """Takes arrays by name, or in the order of `inputs`. Returns new arrays by name, in the order of `outputs`.

        Each array must have its input's type, rank and fixed extents. Dense arrays are read in place.
        """
        entry = 0 if signature is None else self._find_entry(signature)
        results = self._native.run(feeds, entry)
        if results is None:
            try:
                arrays = fit_feeds(feeds, self._entries[entry].inputs)
            except Error as error:
                raise Error(f"{self._name}: {error}") from None
            results = self._native.run(arrays, entry)
            assert results is not None
        return results

    def reset(self) -> None:
        """Puts a stateful model's state back to its first value."""
        self._native.reset()

    def _find_entry(self, signature: str) -> int:
        names = list(self._signatures)
        if signature not in names:
            raise Error(f"{self._name}: the library has no signature {signature!r}; choose from {names}")
        return names.index(signature)
