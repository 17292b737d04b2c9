"""Decides what to compile as an interpreter's inputs are resized."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tensorkiln._compile import Library, check, compile
from tensorkiln._errors import Error, UnsupportedError
from tensorkiln._ports import Signature
from tensorkiln._session import Session
from tensorkiln._specialization import KEPT_LIBRARIES
from tensorkiln.compat.litert._model import Shape, StoredModel, StoredSubgraph

Shapes = tuple[Shape, ...]
"""Of a subgraph's inputs, in order."""
Pattern = Sequence[Sequence[int | None]]
"""The same, with None for an open axis."""

_SHAPES_BEFORE_OPENING = 3


@dataclass(frozen=True)
class Entry:
    """Where a subgraph runs."""

    library: Library
    session: Session
    signature: str | None
    results: list[int]
    """The tensor that each output is."""

    @property
    def ports(self) -> Signature:
        if self.signature is None:
            return Signature(self.session.inputs, self.session.outputs)
        return self.session.signatures[self.signature]


@dataclass
class Compiler:
    """Compiles the subgraphs of one model."""

    model: StoredModel
    threads: int
    keeps_intermediates: bool
    options: Mapping[str, Any]

    def compile(self, patterns: Mapping[StoredSubgraph, Pattern]) -> dict[StoredSubgraph, Entry]:
        """Into one library."""
        options = self._options_for(patterns)
        results = {graph: graph.outputs for graph in patterns}
        if self.keeps_intermediates and len(patterns) == 1:
            (graph,) = patterns
            if named := _nameable_results(graph):
                results[graph] = named
                options["outputs"] = [graph.tensors[index].name for index in named]
        library = compile(self.model.source, **options)
        session = Session(library, self.threads)
        return {
            graph: Entry(library, session, graph.key if len(patterns) > 1 else None, results[graph])
            for graph in patterns
        }

    def check(self, graph: StoredSubgraph, shapes: Pattern) -> dict[str, Any]:
        return check(self.model.source, **self._options_for({graph: shapes}))

    def _options_for(self, patterns: Mapping[StoredSubgraph, Pattern]) -> dict[str, Any]:
        shapes = {
            name: shape
            for graph, pattern in patterns.items()
            for name, index, shape in zip(graph.input_names(), graph.inputs, pattern, strict=True)
            if tuple(shape) != graph.tensors[index].shape
        }
        keys = [graph.key for graph in patterns if graph.key is not None]
        return {**self.options, "signature": keys or None, "shapes": shapes}


class Sessions(Protocol):
    def entry_for(self, graph: StoredSubgraph, shapes: Shapes) -> Entry: ...

    def start_run(self, graph: StoredSubgraph, entry: Entry) -> Entry:
        """Gives the entry, or what has replaced it since."""

    def libraries(self) -> list[Library]: ...


class SessionsByShape:
    """For a subgraph that shares no state. Fixed shapes run fastest, but once they keep changing, axes are opened."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._entries: list[tuple[Pattern, Entry]] = []
        self._may_open = True

    def entry_for(self, graph: StoredSubgraph, shapes: Shapes) -> Entry:
        entry = next((entry for pattern, entry in self._entries if _fits(shapes, pattern)), None)
        if entry is None:
            return self._add(graph, shapes)
        entry.session.reset()  # As LiteRT zeroes the state of recurrent layers whenever it allocates.
        return entry

    def start_run(self, graph: StoredSubgraph, entry: Entry) -> Entry:
        return entry

    def libraries(self) -> list[Library]:
        return [entry.library for _, entry in self._entries]

    def _add(self, graph: StoredSubgraph, shapes: Shapes) -> Entry:
        ranks = list(map(len, shapes))
        alike = [pattern for pattern, _ in self._entries if list(map(len, pattern)) == ranks]
        if len(alike) < _SHAPES_BEFORE_OPENING or not self._may_open:
            return self._compile(graph, shapes)
        with contextlib.suppress(Error):
            return self._compile(graph, _open_where_different([shapes, *alike]))
        entry = self._compile(graph, shapes)
        self._may_open = False
        return entry

    def _compile(self, graph: StoredSubgraph, pattern: Pattern) -> Entry:
        entry = self._compiler.compile({graph: pattern})[graph]
        self._entries = [*self._entries[1 - KEPT_LIBRARIES :], (pattern, entry)]
        return entry


class SharedSession:
    """For subgraphs with resource variables, which live in one session and cannot move to another.

    So the axes that the file leaves open are open from the start.
    """

    def __init__(self, compiler: Compiler, graphs: Sequence[StoredSubgraph]) -> None:
        self._compiler = compiler
        self._shapes = {graph: tuple(graph.tensors[index].shape for index in graph.inputs) for graph in graphs}
        self._patterns: dict[StoredSubgraph, Pattern] = {}
        self._entries: dict[StoredSubgraph, Entry] = {}
        self._refusals: dict[StoredSubgraph, str] = {}
        self._has_run = False

    def entry_for(self, graph: StoredSubgraph, shapes: Shapes) -> Entry:
        if graph not in self._entries or not _fits(shapes, self._patterns[graph]):
            self._require_no_state(graph, shapes)
            self._compile(self._shapes | {graph: shapes}, graph)
        self._shapes[graph] = shapes
        return self._entries[graph]

    def start_run(self, graph: StoredSubgraph, entry: Entry) -> Entry:
        self._has_run = True
        return self._entries[graph]

    def libraries(self) -> list[Library]:
        return [entry.library for entry in self._entries.values()][:1]

    def _require_no_state(self, graph: StoredSubgraph, shapes: Shapes) -> None:
        if self._has_run and any(library.summary["state_bytes"] for library in self.libraries()):
            raise Error(
                self._refusals.get(graph)
                or f"{self._compiler.model.source.name}: the shapes {list(map(list, shapes))} need another library, "
                "which would lose the model's variables; resize before the first run, or use a new Interpreter"
            )

    def _compile(self, shapes: dict[StoredSubgraph, Shapes], wanted: StoredSubgraph) -> None:
        try:
            self._compile_together(shapes)
        except UnsupportedError:
            # A signature for training need not keep the one for inference from running.
            reports = {graph: self._compiler.check(graph, shapes[graph]) for graph in shapes if graph is not wanted}
            self._refusals = {graph: report["reason"] for graph, report in reports.items() if not report["compiles"]}
            if not self._refusals:
                raise
            self._compile_together({graph: shapes[graph] for graph in shapes if graph not in self._refusals})

    def _compile_together(self, shapes: dict[StoredSubgraph, Shapes]) -> None:
        opened = {graph: _open_as_stored(graph, shapes[graph]) for graph in shapes}
        if opened != shapes:
            with contextlib.suppress(Error):
                self._entries, self._patterns = self._compiler.compile(opened), opened
                return
        self._entries, self._patterns = self._compiler.compile(shapes), dict(shapes)


def _fits(shapes: Shapes, pattern: Pattern) -> bool:
    return all(
        len(shape) == len(wanted) and all(b is None or a == b for a, b in zip(shape, wanted, strict=True))
        for shape, wanted in zip(shapes, pattern, strict=True)
    )


def _open_where_different(patterns: Sequence[Pattern]) -> Pattern:
    return [
        [extents[0] if len(set(extents)) == 1 else None for extents in zip(*shapes, strict=True)]
        for shapes in zip(*patterns, strict=True)
    ]


def _open_as_stored(graph: StoredSubgraph, shapes: Shapes) -> Pattern:
    signatures = [graph.tensors[index].shape_signature for index in graph.inputs]
    return tuple(
        tuple(None if signature[axis : axis + 1] == (-1,) else extent for axis, extent in enumerate(shape))
        for shape, signature in zip(shapes, signatures, strict=True)
    )


def _nameable_results(graph: StoredSubgraph) -> list[int]:
    """The outputs, and then every other result that a library can give. Empty unless the outputs have names."""
    counts = Counter(tensor.name for tensor in graph.tensors)
    named = {t.index for t in graph.tensors if t.name and counts[t.name] == 1 and t.dtype.kind not in "OS"}
    results = [index for operator in graph.operators for index in operator["outputs"] if index in named]
    return list(dict.fromkeys(graph.outputs + results)) if named.issuperset(graph.outputs) else []
