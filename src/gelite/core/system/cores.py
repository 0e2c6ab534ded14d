"""How many cores this process can keep busy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# The files with a control group's quota and period, in version 2 and in version 1.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores(root: Path = Path("/")) -> int:
    """Those that it may run on, or fewer under a CPU quota such as `docker run --cpus` sets."""
    affinity = getattr(os, "sched_getaffinity", None)
    return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """In cores, rounded up, for the process's control group and each one above it. In a container
    the top of the mounted tree is its own group, whatever path the process is told."""
    try:
        memberships = [
            x.split(":", 2) for x in (root / "proc/self/cgroup").read_text().splitlines()
        ]
    except OSError:
        return
    for _, controllers, path in memberships:
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / controller / group
                with suppress(OSError, ValueError):  # no such group, or the quota "max"
                    text = " ".join((folder / x).read_text() for x in _QUOTA_FILES[controller])
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield -(-quota // period)
