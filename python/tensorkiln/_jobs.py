"""What lets a job run on another machine, which need not see the caller's files."""

import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorkiln._compile import Model, Source, encode_options, read_source
from tensorkiln._errors import Error


class ModelAbsentError(Error):
    """The worker does not see the caller's file."""


@dataclass(frozen=True)
class Job:
    source: Source
    options: str
    digest: str = ""
    """Of the file that `source` names, if it names one."""
    records: bytes | None = None
    records_name: str = ""

    @classmethod
    def of(cls, model: Model, options: Mapping[str, Any]) -> "Job":
        source = read_source(model, options.get("shapes"))
        path = Path(os.fsdecode(source.content)) if source.is_path else None
        settled = json.loads(encode_options(source, _free_of_folder(options))) | {"name": source.name}
        if path is None or (source.name.startswith("zoo:") and not path.exists()):
            return cls(source, json.dumps(settled))
        if not (digest := _digest(path)):
            raise Error(f"{source.name}: cannot read it; check the path and its permissions")
        return cls(source._replace(content=os.fsencode(path.absolute())), json.dumps(settled), digest)

    def with_records(self, path: Any) -> "Job":
        try:
            return replace(self, records=Path(path).read_bytes(), records_name=str(path))
        except (OSError, TypeError) as error:
            raise Error(f"{path}: cannot read it: {error}; name a file of tuning records") from error

    def with_content(self) -> "Job":
        """The same job, carrying the model's file."""
        path = Path(os.fsdecode(self.source.content))
        if not path.is_file():
            kind = "folder" if path.is_dir() else "archive"
            raise Error(f"{self.source.name}: a worker does not see this {kind}; put it on a shared file system")
        return replace(self, source=Source(path.read_bytes(), False, self.source.name), digest="")

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[str, Path]]:
        """On the worker: the options, and the file that the records have been put in."""
        if self.digest and _digest(Path(os.fsdecode(self.source.content))) != self.digest:
            raise ModelAbsentError(f"{self.source.name}: the worker does not see this file")
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            records = Path(folder, "records")
            if self.records is None:
                yield self.options, records
                return
            records.write_bytes(self.records)
            try:
                yield json.dumps(json.loads(self.options) | {"records": str(records)}), records
            except Error as error:
                raise type(error)(str(error).replace(str(records), self.records_name)) from None


def take_executor(executor: Any, options: dict[str, Any]) -> Executor | None:
    """A string is `compile`'s keyword of the same name, and goes among the options."""
    if isinstance(executor, str):
        options["executor"] = executor
        return None
    if hasattr(executor, "get_executor"):  # A Dask client.
        executor = executor.get_executor()
    if executor is not None and not isinstance(executor, Executor):
        raise Error(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
    return executor


def _digest(path: Path) -> str:
    """Of a model with its weights, or empty if it cannot be read. A checkpoint's index holds its shards' checksums."""
    digest = hashlib.sha256()
    try:
        path = next(filter(Path.is_file, path.parents), path)  # The archive that the path goes on into.
        if path.is_dir():
            parts = sorted(path.glob("saved_model.*"))
        else:
            digest.update(content := path.read_bytes())
            # How ONNX spells the name of a file of external data.
            places = re.finditer(rb"\n\x08location\x12([\x01-\x7f])", content)
            names = {os.fsdecode(content[it.end() : it.end() + it[1][0]]) for it in places}
            parts = [path.parent / name for name in sorted(names) if not re.search(r"^/|\.\.|\0", name)]
            parts += [path.with_suffix(".index")]
        parts += [(path if path.is_dir() else path.parent) / "variables" / "variables.index"]
        for part in filter(Path.is_file, parts):
            with part.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
    except OSError:
        return ""
    return digest.hexdigest()


def _free_of_folder(options: Mapping[str, Any]) -> dict[str, Any]:
    """A worker has a working folder of its own."""
    options = dict(options)
    if isinstance(constants := options.get("constants"), Mapping):
        options["constants"] = {name: _load_constant(name, value) for name, value in constants.items()}
    if isinstance(bindings := options.get("custom_ops"), Mapping):
        options["custom_ops"] = {
            name: str(Path(binding).absolute()) if isinstance(binding, str) and ":" in binding else binding
            for name, binding in bindings.items()
        }
    return options


def _load_constant(name: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike) or not Path(value).is_file():
        return value
    try:
        return np.load(value)
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"the constant for {name!r}: {value}: {error}; name a .npy file") from error
