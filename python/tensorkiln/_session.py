import copy
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tensorkiln import _native
from tensorkiln._compile import Library
from tensorkiln._errors import Error
from tensorkiln._fitting import fit_feeds, fit_out
from tensorkiln._paths import StrPath, encode_path
from tensorkiln._ports import Signature, TensorInfo, read_signatures


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Tensor = ArrayLike | SupportsDLPack
Feeds = Mapping[str, Tensor] | Sequence[Tensor] | Tensor
Out = Mapping[str, Tensor | None] | Sequence[Tensor | None] | Tensor

MOST_THREADS = 1024


@dataclass(frozen=True)
class Binding:
    """Arrays that stay in place from run to run: write into `inputs`, call `run`, and read `outputs`."""

    inputs: dict[str, NDArray[Any]]
    outputs: dict[str, NDArray[Any]]
    run: Callable[[], None]


class Session:
    """Runs a compiled library: the result of `compile`, or the path of a saved `.so`.

    `run` releases the GIL, and several threads may call it at once. `on` says where the library runs: `local`, `qemu`,
    `qemu:CPU` or `ssh://[USER@]HOST[:PORT]`.
    """

    def __init__(self, library: Library | StrPath, threads: int = 1, *, on: str = "local") -> None:
        if not isinstance(on, str) or not on.isprintable():
            raise Error(f"on must be 'local', 'qemu', 'qemu:CPU' or 'ssh://[USER@]HOST[:PORT]', not {on!r}")
        if not isinstance(threads, Integral) or not 1 <= int(threads) <= MOST_THREADS:
            raise Error(f"threads must be from 1 to {MOST_THREADS}, not {threads!r}")
        if isinstance(library, Library):
            self._name: str = library._name
            self._native: _native.Session = _native.Session(library._native, int(threads), on, self._name)
        else:
            path = encode_path(library, "a session takes the result of tensorkiln.compile, or the path of a .so")
            self._name = os.fsdecode(path)
            self._native = _native.Session(path, int(threads), on, self._name)
        self._signatures: dict[str, Signature] = read_signatures(json.loads(self._native.summary()))
        self._entries: list[Signature] = list(self._signatures.values())
        for entry in self._entries:
            self._native.set_ports(
                [(port.name, port.dtype) for port in entry.inputs], [(port.name, port.dtype) for port in entry.outputs]
            )

    @property
    def inputs(self) -> list[TensorInfo]:
        """Those of the default signature, in order."""
        return list(self._entries[0].inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """Those of the default signature, in order."""
        return list(self._entries[0].outputs)

    @property
    def signatures(self) -> dict[str, Signature]:
        """The inputs and outputs of each signature that was compiled. The first is the default."""
        return copy.deepcopy(self._signatures)

    @property
    def device(self) -> str:
        """The name of the GPU that runs the library's partitions, or `cpu`."""
        return self._native.device()

    @property
    def fallback_reason(self) -> str | None:
        """Why a library that was compiled for a GPU runs wholly on the CPU, if it does."""
        return self._native.fallback_reason() or None

    def run(self, feeds: Feeds, signature: str | None = None, out: Out | None = None) -> dict[str, NDArray[Any]]:
        """Runs the model once, and returns its outputs by name, in the order of `outputs`.

        Args:
            feeds: Arrays by name, or in the order of `inputs`: NumPy's, DLPack objects or buffer objects. Each must
                have its input's type, rank and fixed extents. Dense ones are read in place.
            signature: One of `signatures`, in place of the default.
            out: Memory to write outputs into: by name, or in the order of `outputs` with None for any that is left
                out. Each must be dense and writable, have the type and shape of its result, and overlap no other
                array of the run. The other outputs are new arrays.

        Raises:
            Error: An array does not fit, or the run met a bad shape or index. The session stays usable.
        """
        entry = 0 if signature is None else self._find_entry(signature)
        results = self._native.run(feeds, entry, out)
        if results is None:
            inputs, outputs = self._fit(feeds, entry, out)
            results = self._native.run(inputs, entry, outputs)
            assert results is not None
        return results

    def bind(self, feeds: Feeds, signature: str | None = None) -> Binding:
        """Copies `feeds` into arrays for many runs, which then check and allocate nothing.

        It saves about a third of a microsecond a run. The outputs' shapes must be fixed.
        """
        entry = 0 if signature is None else self._find_entry(signature)
        ports = self._entries[entry]
        inputs = [array.copy() for array in self._fit(feeds, entry, None)[0]]
        outputs = []
        for port in ports.outputs:
            shape = [extent for extent in port.shape if isinstance(extent, int)]
            if len(shape) < len(port.shape):
                raise Error(f"{self._name}: output {port.name!r} has run-time extents; use run, or fix the shapes")
            outputs.append(np.zeros(shape, port.dtype))
        return Binding(
            {port.name: array for port, array in zip(ports.inputs, inputs, strict=True)},
            {port.name: array for port, array in zip(ports.outputs, outputs, strict=True)},
            self._bind_in_place(inputs, outputs, signature),
        )

    def reset(self) -> None:
        """Puts a stateful model's state back to its first value."""
        self._native.reset()

    def _bind_in_place(
        self, inputs: list[NDArray[Any]], outputs: Sequence[NDArray[Any] | None], signature: str | None
    ) -> Callable[[], None]:
        """The arrays must fit as they are. An output that is None is dropped."""
        entry = 0 if signature is None else self._find_entry(signature)
        return _native.BoundRun(self._native, entry, inputs, list(outputs)).run

    def _fit(self, feeds: Feeds, entry: int, out: Out | None) -> tuple[list[NDArray[Any]], list[Any] | None]:
        try:
            inputs = fit_feeds(feeds, self._entries[entry].inputs)
            return inputs, None if out is None else fit_out(out, self._entries[entry], inputs)
        except Error as error:
            raise Error(f"{self._name}: {error}") from None

    def _find_entry(self, signature: str) -> int:
        names = list(self._signatures)
        if signature not in names:
            raise Error(f"{self._name}: the library has no signature {signature!r}; choose from {names}")
        return names.index(signature)
