"""Python's cycle collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 10_000  # objects


@contextmanager
def collector_paused(*, all_stay: bool = False) -> Iterator[None]:
    """For work that makes many objects which stay: each collection would visit them all in vain.
    With `all_stay`, they count as old afterwards, which spares them the next two."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if all_stay and gc.get_count()[0] > _MANY and not gc.get_freeze_count():
                gc.freeze(), gc.unfreeze()  # type: ignore[func-returns-value]
            gc.enable()
