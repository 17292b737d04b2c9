import os

from tensorkiln._errors import Error

StrPath = str | os.PathLike[str]


def encode_path(path: object, role: str) -> bytes:
    """The bytes that name `path` to the operating system. `role` says what else was expected."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"{role}, not {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error(f"the path {path!r} holds a null character; remove it")
    return encoded
