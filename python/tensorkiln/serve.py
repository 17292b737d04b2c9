"""A client of `kiln serve`, which compiles kernels and whole models in processes of its own.

>>> with Client("build", workers=4) as client:
...     jobs = [client.submit_model(model, model.with_suffix(".so")) for model in models]
...     for job in jobs:
...         client.wait(job)
"""

import contextlib
import itertools
import json
import os
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tensorkiln._compile import Source, encode_options
from tensorkiln._errors import Error, UnsupportedError
from tensorkiln._paths import StrPath, encode_path

__all__ = ["Client", "Message", "Reply"]

_MOST_WORKERS = 24
_ERROR_LEVEL = 3
_STRUCTURED_LEVEL = 4
_LONGEST_PAUSE = 0.02


class Message(NamedTuple):
    """One line of a job's log."""

    level: int
    """0 debug, 1 info, 2 warning, 3 error, 4 an error as JSON."""
    text: str


@dataclass(frozen=True)
class Reply:
    """The state of a job: its `status` is `RUNNING`, `SUCCESS` or `FAILED`."""

    job: int
    status: str
    result: str
    messages: list[Message]


class Client:
    """Starts a server, and ends it at `close`. Several threads may share one.

    Args:
        folder: The parent of `kernel_meta/`.
        target: As for `tensorkiln.compile`.
        workers: How many jobs run at once, from 1 to 24. By default, one for each CPU.
        job_timeout: A job that runs for more seconds fails.
        cache: Whether to use the cache of kernels.
        settings: More content for `Initialize`, such as `TuneInfo`. Its `SocInfo` is merged with the above.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        *,
        target: str = "host",
        workers: int | None = None,
        job_timeout: float = 600,
        cache: bool = True,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not 0.001 <= job_timeout <= 1e7:
            raise Error(f"job_timeout must be from 0.001 to 1e7 seconds, not {job_timeout}")
        if workers is None:
            workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
        content = {"process_num": workers, **(settings or {})}
        parent = _absolute(folder, "the folder must be a path")
        soc = {"socVersion": target, "op_debug_dir": parent, **(settings or {}).get("SocInfo", {})}
        self.kernel_meta: Path = Path(soc["op_debug_dir"], "kernel_meta").absolute()
        self._ids = itertools.count()
        self._lock = threading.RLock()
        command = [str(Path(__file__).with_name("kiln")), "serve", "--job-timeout", str(job_timeout)]
        command += [] if cache else ["--no-cache"]
        # In a session of its own, it outlives a Ctrl-C that the caller catches.
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self._server.stdin is not None
        assert self._server.stdout is not None
        self._requests, self._replies = self._server.stdin, self._server.stdout
        try:
            self.run("Initialize", content | {"SocInfo": soc})
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit(self, job_type: str, content: Mapping[str, Any]) -> int:
        """Sends a job, and returns its number. If it fails, `wait` says so."""
        return self._exchange(job_type, content).job

    def submit_model(self, model: StrPath, output: StrPath, *, prefix: str | None = None, **options: Any) -> int:
        """Sends a job that compiles a file or `zoo:NAME` into `output`, with the keywords of `tensorkiln.compile`."""
        is_from_zoo = isinstance(model, str) and model.startswith("zoo:")
        path = str(model) if is_from_zoo else _absolute(model, "the server needs the model's path")
        content = {
            "version": 1,
            "model": path,
            "output": _absolute(output, "the output must be a path"),
            "prefix": prefix,
            "options": json.loads(encode_options(Source(os.fsencode(path), True, path), options)),
        }
        return self.submit("CompileModel", content)

    def query(self, job: int) -> Reply:
        """The job's state now."""
        reply = _checked(self._exchange("Query", {"source_id": 0, "job_id": job}))
        return _parse_reply(reply.result)

    def wait(self, job: int, timeout: float | None = None) -> Reply:
        """Waits until the job has succeeded.

        Raises:
            UnsupportedError: It asks for what cannot be compiled.
            Error: It failed otherwise, or is still running after `timeout` seconds.
        """
        started = time.monotonic()
        while (reply := self.query(job)).status == "RUNNING":
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise Error(f"job {job} is still running after {timeout} s")
            time.sleep(min(0.001 + waited / 10, _LONGEST_PAUSE))
        return _checked(reply)

    def run(self, job_type: str, content: Mapping[str, Any]) -> Reply:
        """Submits a job and waits for it."""
        reply = self._exchange(job_type, content)
        return self.wait(reply.job) if reply.status == "RUNNING" else _checked(reply)

    def library(self, name: str) -> Path:
        """The library of the kernel with this `fusion_op_name`, for `tensorkiln.Session`."""
        return self.kernel_meta / f"lib{name}.so"

    def close(self) -> None:
        """Ends the server, and with it any job that is still running."""
        with self._lock:
            # A process forked from this one may hold the pipe too, so closing it would not be enough.
            if not self._requests.closed:
                with contextlib.suppress(BrokenPipeError), self._requests:
                    self._requests.write(b"FINISH\n")
            self._replies.close()
            self._server.wait()

    def _exchange(self, job_type: str, content: Mapping[str, Any]) -> Reply:
        with self._lock:
            job = next(self._ids)
            request = {"source_id": 0, "job_id": job, "job_type": job_type, "job_content": dict(content)}
            try:
                line = json.dumps(request, allow_nan=False, ensure_ascii=False).encode()
            except (TypeError, ValueError) as error:
                raise Error(f"a job's content must be JSON in UTF-8: {error}") from error
            reply = self._converse(line, job)
        # A line that the server could not read has no number to be asked about.
        return reply if reply.job == job else _checked(reply)

    def _converse(self, line: bytes, job: int) -> Reply:
        if self._requests.closed:
            raise Error("the client is closed")
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(line + b"\n")
            self._requests.flush()
        while (answer := self._replies.readline()).startswith(b"[~]{") and answer.endswith(b"\n"):
            reply = _parse_reply(answer.decode().removeprefix("[~]").replace("[SP]", " "))
            # Others answer requests that a KeyboardInterrupt cut short.
            if reply.job in (job, -1):
                return reply
        self.close()
        raise Error(f"the server has ended, with status {self._server.returncode}")


def _absolute(path: StrPath, role: str) -> str:
    return str(Path(os.fsdecode(encode_path(path, role))).absolute())


def _parse_reply(text: str) -> Reply:
    reply = json.loads(text)
    messages = []
    for info in reply["process_info"]:
        is_stamped = info["level"] != _STRUCTURED_LEVEL
        messages.append(Message(info["level"], info["message"].partition(": ")[2] if is_stamped else info["message"]))
    return Reply(reply["job_id"], reply["status"], reply["result"], messages)


def _checked(reply: Reply) -> Reply:
    if reply.status != "FAILED":
        return reply
    codes = [json.loads(text)["errCode"] for level, text in reply.messages if level == _STRUCTURED_LEVEL]
    kind = UnsupportedError if "unsupported" in codes else Error
    raise kind("\n".join(text for level, text in reply.messages if level == _ERROR_LEVEL))
