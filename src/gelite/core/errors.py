"""The exceptions with which gelite refuses input."""

from collections.abc import Iterator
from contextlib import contextmanager


def escaped(text: str, keep: str = "") -> str:
    """Names come from users' files, and their control characters must not steer a terminal."""
    return "".join(x if x.isprintable() or x in keep else ascii(x)[1:-1] for x in text)


class Error(Exception):
    """Base class of every refusal."""

    def __str__(self) -> str:
        return escaped(super().__str__(), keep="\n")

    def prefix(self, place: str) -> None:
        """Put `place` (an operator, a node, a file) in front of the message."""
        if not str(self).startswith(f"{place}: "):  # as for a node that became its namesake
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


class FileError(Error, OSError):
    """The system could not read or write a file."""

    def prefix(self, place: str) -> None:
        pass  # an OSError makes its own message, which names the file


class MissingFileError(FileError, FileNotFoundError):
    """A file is not there."""


@contextmanager
def file_errors() -> Iterator[None]:
    """Around a public function, makes the system's errors gelite's as well."""
    try:
        yield
    except OSError as error:
        if isinstance(error, Error) or error.errno is None:
            raise
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        named = () if error.filename is None else (error.filename,)
        raise kind(error.errno, error.strerror, *named) from None


class blaming:  # a class, as a generator would cost three times as much for each node
    """Name `place` in any refusal raised inside, so that a rule need not know who applies it."""

    __slots__ = ("_place",)

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, Error):
            error.prefix(self._place)
