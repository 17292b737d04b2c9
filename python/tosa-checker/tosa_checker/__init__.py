"""The import name of Arm's TOSA checker, for programs that still use it."""

from tensorkiln.compat.tosa_checker import TOSAChecker, __tensorflow_version__, __version__

__all__ = ["TOSAChecker", "__tensorflow_version__", "__version__"]
