"""The CPUs and memory that this process can use, within a container or a batch job too.

Those limit it by Linux's control groups, of version 2 or 1. Each group above its own counts.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """How many threads can run at once."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [
        _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _groups("cpu")
    ]
    shares = [int(quota[0]) / int(quota[1]) for quota in quotas if quota and quota[0].isdigit()]
    return math.ceil(min([own, *shares]))


def free_memory() -> int:
    """The bytes that can still be allocated. Cached files count as free, as they give way."""
    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        limit = _words(group, "memory.max", "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            used = sum(map(int, _words(group, "memory.current", "memory.usage_in_bytes")))
            words = _words(group, "memory.stat")
            stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            for files in ("active_file", "inactive_file"):
                used -= stat.get(f"total_{files}", stat.get(files, 0))
            free.append(max(int(limit[0]) - used, 0))
    return min(free)


def _groups(controller: str) -> Iterator[Path]:
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group, top = Path(name.lstrip("/")), _GROUPS / controller if controllers else _GROUPS
            yield from (top / folder for folder in (group, *group.parents))


def _words(group: Path, *names: str) -> list[str]:
    """The contents of those of these files that the group's version has."""
    files = [group / name for name in names if os.access(group / name, os.R_OK)]
    return [word for file in files for word in file.read_text().split()]
