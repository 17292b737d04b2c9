class Error(Exception):
    """Any failure in Tensorkiln. The message names the file, the node and the remedy."""

    __module__ = "tensorkiln"


class UnsupportedError(Error):
    """The model is sound, but uses something that cannot be compiled. The message lists every such node."""

    __module__ = "tensorkiln"
