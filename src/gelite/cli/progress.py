"""What a long command shows on the standard error while it works."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from gelite.cli.console import err

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 10.0


@contextmanager
def progress_bar(description: str, *, logged: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total). The bar appears after a second, and only on a terminal.
    Elsewhere, progress that is `logged` gets a line now and then."""
    start = last_line = time.monotonic()
    with ExitStack() as stack:
        show: Callable[[int, int], None] | None = None

        def advance(done: int, total: int) -> None:
            nonlocal show, last_line
            if show is None and err.is_terminal and time.monotonic() - start > _QUIET_SECONDS:
                show = stack.enter_context(_bar(description))
            if show:
                show(done, total)
            elif logged and not err.is_terminal and time.monotonic() - last_line > _LOG_SECONDS:
                last_line = time.monotonic()
                err.print(f"gelite: {description}, {done} of {total}")

        yield advance


@contextmanager
def _bar(description: str) -> Iterator[Callable[[int, int], None]]:
    from rich.progress import Progress

    with Progress(console=err, transient=True) as progress:
        task = progress.add_task(description)
        yield lambda done, total: progress.update(task, completed=done, total=total)


class _Notice(logging.Handler):
    given = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.given:
            self.given = True
            err.print("gelite: compiling kernels for this machine; later runs will reuse them")


@contextmanager
def compile_notice() -> Iterator[None]:
    """Say once that kernels are being compiled, if any are."""
    logger, notice = logging.getLogger("gelite.compile"), _Notice()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(notice)
    try:
        yield
    finally:
        logger.removeHandler(notice)
        logger.setLevel(level)
