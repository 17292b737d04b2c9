"""Compiles a model for the very inputs that it is fed, where it cannot be compiled for all."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorkiln._compile import Library, Source, compile
from tensorkiln._errors import Error

Arrays = dict[str, NDArray[Any]]

KEPT_LIBRARIES = 16
_LARGEST_CONSTANT = 256


def wants_constant(message: object) -> bool:
    return "--const" in str(message)


def wants_shape(message: object) -> bool:
    return "--shape" in str(message)


class Specialization:
    """A library for inputs of certain shapes, of which some must also have certain values: `bound`, at least."""

    def __init__(self, source: Source, feeds: Arrays, bound: Iterable[str], options: Mapping[str, Any]) -> None:
        self._source = source
        self._options = options
        self._constants = {name: feeds[name].copy() for name in bound}
        self.library = self._compile_binding_little(feeds)

    def suits(self, feeds: Arrays) -> bool:
        """For feeds of its shapes."""
        return all(feeds[name].tobytes() == value.tobytes() for name, value in self._constants.items())

    def _compile(self, feeds: Arrays, constants: Arrays) -> Library:
        shapes = {name: array.shape for name, array in feeds.items() if name not in constants}
        return compile(self._source, shapes=shapes, constants=constants, **self._options)

    def _compile_binding_little(self, feeds: Arrays) -> Library:
        """Binds the likeliest inputs until the compiler stops asking, and then frees those that it did not need."""
        small = [
            name for name, array in feeds.items() if array.size <= _LARGEST_CONSTANT and name not in self._constants
        ]
        candidates = sorted(small, key=lambda name: (feeds[name].ndim <= 1, feeds[name].dtype == np.int64))
        bound = []
        while True:
            try:
                library = self._compile(feeds, self._constants)
                break
            except Error as error:
                if not candidates or not wants_constant(error):
                    raise
            bound.append(candidates.pop())
            self._constants[bound[-1]] = feeds[bound[-1]].copy()
        for name in bound[:-1]:
            value = self._constants.pop(name)
            try:
                library = self._compile(feeds, self._constants)
            except Error:
                self._constants[name] = value
        return library
