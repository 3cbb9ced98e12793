"""Asking a cluster's autoscaler for nodes.

Ray tells a job neither the node types nor how many there may be. So the job states its demand, and
waits for as long as the autoscaler is starting nodes.
"""

import time
from collections.abc import Callable

from ray.util import placement_group, remove_placement_group

from feint.cluster.gpus import free_gpus
from feint.cluster.internals import nodes_starting
from feint.cluster.resources import free_room, soon_free

_QUIET = 30  # seconds without a launch that mean no; the autoscaler looks every 5
_LONGEST = 1200  # seconds, since it retries for ever when a cloud has no machines


class Growth:
    """Whether nodes may still come for a demand that is made now."""

    def __init__(self) -> None:
        self._began = self._active = time.monotonic()

    def expected(self) -> bool:
        starting, now = nodes_starting(), time.monotonic()
        if starting:
            self._active = now
        recent = now - self._active < _QUIET and now - self._began < _LONGEST
        return starting is not None and recent


def room(threads: int, gpu: bool) -> int:
    """How many workers could start now."""
    return min(free_room(threads), free_gpus()) if gpu else free_room(threads)


def grow(
    workers: int,
    threads: int,
    gpu: bool,
    tell: Callable[[list[str]], None],
    stop: Callable[[], bool],
) -> None:
    """Return when there is room for these workers, or when it is clear that none will come."""
    if room(threads, gpu) >= workers or nodes_starting() is None:
        return
    news = [f"Waiting for the cluster's autoscaler (workers needed: {workers:,})."]
    # Unlike request_resources, a placement group ends with its job and overrides no other's demand.
    bundle: dict[str, float] = {"CPU": threads, "GPU": 1} if gpu else {"CPU": threads}
    group, growth = placement_group([bundle] * workers), Growth()
    try:
        while not (placed := group.wait(0.5)) and growth.expected() and not stop():
            if news and nodes_starting():
                tell([news.pop()])
    finally:
        remove_placement_group(group)
    if placed:
        soon_free(lambda: room(threads, gpu), workers, total=workers)
