"""The exceptions with which gelite refuses input."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base class of every refusal."""

    def prefix(self, place: str) -> None:
        """Put `place` (an operator, a node, a file) in front of the message."""
        self.args = (f"{place}: {self}",)


class ArgumentError(Error, ValueError):
    """A shape, an attribute or a value breaks a rule."""


class ArgumentTypeError(Error, TypeError):
    """An argument is missing, unknown, or of the wrong type or dtype."""


class FormatError(Error, ValueError):
    """A file is damaged, or is not what it should be."""


class UnsupportedError(Error, ValueError):
    """The request is meaningful, but gelite cannot serve it."""


class OutOfMemoryError(Error, MemoryError, ValueError):
    """A result is too large to allocate."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Name `place` in any refusal raised inside, so that a rule need not know who applies it."""
    try:
        yield
    except Error as error:
        error.prefix(place)
        raise
