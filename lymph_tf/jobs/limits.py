"""The cores and memory that this process may use, within a container's or a batch job's share."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# The files that hold a group's limit and its use, and the part of that use which the kernel can
# take back at once, in versions 2 and 1 of control groups.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("inactive_file", "active_file")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
)


def cores() -> int:
    """Count the cores that this process may keep busy."""
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
    else:
        allowed = os.cpu_count() or 1
    return min([allowed, *_cpu_quotas()])


def total_memory() -> int:
    """Return the bytes that this process and its workers may use in all."""
    import psutil

    limits = [limit for limit, _ in _memory_limits()]
    return min([int(psutil.virtual_memory().total), *limits, *_slurm_memory()])


def free_memory() -> int:
    """Return the bytes that can still be taken now."""
    import psutil

    left = [limit - used for limit, used in _memory_limits()]
    return max(0, min([int(psutil.virtual_memory().available), *left, *_slurm_memory()]))


def _groups(controller: str) -> Iterator[Path]:
    """Yield this process's control group and all above it, since any of them may set a limit."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (_GROUPS / controllers / group for group in (own, *own.parents))


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Yield each limit with the bytes that are in use under it."""
    for group in _groups("memory"):
        for limit_file, usage_file, cached in _MEMORY_FILES:
            try:
                limit = int((group / limit_file).read_text())
            except (OSError, ValueError):  # no such file, or "max"
                continue
            used = 0
            with suppress(OSError, ValueError, KeyError):
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                used = int((group / usage_file).read_text()) - sum(int(counts[n]) for n in cached)
            yield limit, used


def _slurm_memory() -> Iterator[int]:
    """Yield a SLURM job's memory. Some clusters enforce it by watching, with no control group."""
    with suppress(KeyError, ValueError):
        if megabytes := int(os.environ["SLURM_MEM_PER_NODE"]):  # 0 asks for all of a node's
            yield megabytes * 2**20
    with suppress(KeyError, ValueError):
        if megabytes := int(os.environ["SLURM_MEM_PER_CPU"]):
            yield megabytes * int(os.environ["SLURM_CPUS_ON_NODE"]) * 2**20


@cache
def _cpu_quotas() -> list[int]:
    quotas = []
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
