"""Reads the operators back from the MLIR that libkiln writes: generic syntax, with an operator on each line."""

import re
from dataclasses import dataclass

_STRING = r'"[^"]*"'  # A quotation mark inside is written \22.
_START = re.compile(r'\s*(?:%[^="]*= )?"([\w.]+)"\([^)]*\)(?: <?\{)?')
_LOCATION = re.compile(rf"loc\((?:unknown|{_STRING})\)$")
_PUNCTUATION = re.compile(rf"{_STRING}|[][(){{}}<>,]")


@dataclass
class Operation:
    name: str
    attributes: dict[str, str]
    location: str = "loc(unknown)"

    @property
    def source_name(self) -> str:
        """The text inside the location."""
        escaped = self.location.partition('"')[2].rpartition('"')[0].encode()
        return re.sub(rb"\\([0-9A-F]{2})", lambda code: bytes([int(code[1], 16)]), escaped).decode()


def read_functions(text: str) -> list[list[Operation]]:
    """The operators of each function, with those of regions after their owner. The module's own come first."""
    functions: list[list[Operation]] = [[]]
    unfinished: list[Operation] = []
    for line in map(str.strip, text.split("\n")):
        if line.startswith("func.func"):
            functions.append([])
        elif start := _START.match(line):
            attributes = _read_attributes(line, start.end()) if start[0].endswith("{") else {}
            functions[-1].append(Operation(start[1], attributes))
            unfinished.append(functions[-1][-1])
        if unfinished and ((start and not line.endswith("{")) or line.startswith("})")):
            location = _LOCATION.search(line, max(line.rfind(' loc("'), line.rfind(" loc(unknown"), 0))
            operation = unfinished.pop()
            operation.location = location[0] if location else operation.location
    return functions


def _read_attributes(line: str, position: int) -> dict[str, str]:
    attributes = {}
    depth = 0
    for mark in _PUNCTUATION.finditer(line, position):
        if depth == 0 and mark[0] in (",", "}"):
            name, _, value = line[position : mark.start()].strip().partition(" = ")
            attributes[name] = value or "unit"
            if mark[0] == "}":
                break
            position = mark.end()
        depth += (mark[0] in ("[", "(", "{", "<")) - (mark[0] in ("]", ")", "}", ">"))
    return attributes
