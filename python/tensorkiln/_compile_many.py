import json
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import Any

from tensorkiln import _native
from tensorkiln._compile import Library, Model, compile, give_notices
from tensorkiln._errors import Error
from tensorkiln._jobs import Job, ModelAbsentError, take_executor


def compile_many(models: Iterable[Model], executor: Executor | str | None = None, **options: Any) -> list[Library]:
    """Compiles each model as one job of an executor, and returns the libraries in order.

    They are byte for byte what `compile` makes here: the target `host` means this machine, wherever a job runs.

    Args:
        models: Each is anything that `compile` takes, or a pair of that and a mapping of keywords for it alone.
        executor: Any `concurrent.futures.Executor`, or a Dask client. Without one, they are compiled here in turn.
        options: The keywords of `compile`, for all.

    Raises:
        Error: What the first model that failed raised. Jobs that have not started are cancelled.
    """
    if isinstance(models, str | bytes) or not isinstance(models, Iterable):
        raise Error(f"compile_many takes a list of models, not {type(models).__name__}; use compile for one")
    pool = take_executor(executor, options)
    tasks = [_with_options(item, options) for item in models]
    if pool is None:
        return [compile(model, **own) for model, own in tasks]

    jobs = [_prepare(model, own) for model, own in tasks]
    futures: list[Future[bytes]] = []
    try:
        futures.extend(pool.submit(_compile_job, job) for job in jobs)
        for index, job in enumerate(jobs):
            if isinstance(futures[index].exception(), ModelAbsentError):
                futures[index] = pool.submit(_compile_job, job.with_content())
            elif futures[index].exception() is not None:
                futures[index].result()
        libraries = [
            Library(_native.Library(future.result()), job.source.name)
            for job, future in zip(jobs, futures, strict=True)
        ]
    finally:
        for future in futures:
            future.cancel()
    for library, (_, own) in zip(libraries, tasks, strict=True):
        # The worker knows the file by the name of its copy.
        give_notices(
            {"notices": [f"{own['records']}: {text.partition(': ')[2]}" for text in library.report["notices"]]}
        )
    return libraries


def _with_options(item: Any, options: dict[str, Any]) -> tuple[Model, dict[str, Any]]:
    if type(item) is not tuple:
        return item, options
    if len(item) != 2 or not isinstance(item[1], Mapping):
        raise Error("a tuple among the models must be a model and its keywords, such as (path, {'target': 'rpi5'})")
    return item[0], options | dict(item[1])


def _prepare(model: Model, options: dict[str, Any]) -> Job:
    records = options.get("records")
    job = Job.of(model, options | {"records": None})
    pinned = json.loads(_native.pin_options(job.options)) | {"name": job.source.name}
    job = replace(job, options=json.dumps(pinned))
    return job if records is None else job.with_records(records)


def _compile_job(job: Job) -> bytes:
    with job.opened() as (options, _):
        return _native.Library(job.source.content, job.source.is_path, options).pack()
