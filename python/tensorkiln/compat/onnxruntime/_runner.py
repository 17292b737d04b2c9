"""Decides what to compile for a session's feeds, and runs it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorkiln._arrays import view_to_read
from tensorkiln._compile import Library, compile
from tensorkiln._errors import Error
from tensorkiln._fitting import fit_input
from tensorkiln._session import Session
from tensorkiln._specialization import KEPT_LIBRARIES, Arrays, Specialization, wants_constant, wants_shape
from tensorkiln.compat.onnxruntime._errors import BadValueError, Fail, InvalidArgument
from tensorkiln.compat.onnxruntime._model import StoredModel


@dataclass(frozen=True)
class _Special:
    shapes: dict[str, tuple[int, ...]]
    specialization: Specialization
    session: Session


class Runner:
    """One general library serves all feeds that it can. Others get a library for their shapes and small values."""

    def __init__(self, model: StoredModel, threads: int, options: Mapping[str, Any]) -> None:
        self._model = model
        self._threads = threads
        self._options = options
        self._specials: list[_Special] = []
        self._compiling = threading.Lock()
        self.general: Library | None = None
        self._session: Session | None = None
        try:
            self.general = compile(model.source, **{"dims": model.dims, **options})
            self._session = Session(self.general, threads)
        except Error as error:
            if not (model.inputs and (wants_shape(error) or wants_constant(error))):
                raise Fail(str(error)) from None

    def libraries(self) -> list[Library]:
        general = [] if self.general is None else [self.general]
        return general + [special.specialization.library for special in self._specials]

    def run(self, feeds: Mapping[str, Any], out: Arrays | None = None) -> Arrays:
        failure = None
        if self._session is not None and feeds.keys() == self._model.inputs.keys():
            try:
                return self._session.run(feeds, None, out)
            except Error as error:
                failure = error
        arrays = self._fit(feeds)
        if failure is not None and self._named_axes_agree(arrays):
            raise Fail(str(failure))
        try:
            session = self._session_for(arrays)
            return session.run([arrays[port.name] for port in session.inputs], None, out)
        except Error as error:
            raise Fail(str(error)) from None

    def _fit(self, feeds: Mapping[str, Any]) -> Arrays:
        model = self._model
        if missing := [name for name in model.inputs if name not in feeds]:
            raise BadValueError(f"{model.source.name}: the inputs {missing} are missing; give an array for each")
        arrays = {}
        try:
            for name, value in feeds.items():
                declared = model.inputs.get(name) or model.overridable.get(name)
                if declared is None:
                    raise Error(f"there is no input {name!r}; the inputs are {list(model.inputs)}")
                arrays[name] = fit_input(value, declared.as_port(view_to_read(value, f"input {name!r}").ndim))
        except (Error, TypeError) as error:  # NumPy lacks some of the types that a model may state.
            raise InvalidArgument(f"{model.source.name}: {error}") from None
        return arrays

    def _named_axes_agree(self, arrays: Arrays) -> bool:
        """The general library takes axes of one name to be equal, which ONNX Runtime does not."""
        extents: dict[str, int] = {}
        return all(
            extents.setdefault(axis, extent) == extent
            for name, declared in self._model.inputs.items()
            for axis, extent in zip(declared.shape or (), arrays[name].shape, strict=False)
            if isinstance(axis, str)
        )

    def _session_for(self, arrays: Arrays) -> Session:
        shapes = {name: array.shape for name, array in arrays.items()}

        def find() -> _Special | None:
            return next((s for s in self._specials if s.shapes == shapes and s.specialization.suits(arrays)), None)

        special = find()
        if special is None:
            with self._compiling:
                special = find() or self._specialize(arrays, shapes)
        return special.session

    def _specialize(self, arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> _Special:
        overridden = [name for name in arrays if name in self._model.overridable]
        options = {**self._options, "inputs": overridden} if overridden else self._options
        specialization = Specialization(self._model.source, arrays, (), options)
        special = _Special(shapes, specialization, Session(specialization.library, self._threads))
        self._specials = [*self._specials[1 - KEPT_LIBRARIES :], special]
        return special
