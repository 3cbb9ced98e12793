"""What a Ray cluster has room for. Ray itself waits without a word for what it lacks."""

import time
from collections.abc import Callable

import ray

from feint.cluster.internals import free_resources
from feint.solver.core.errors import InputError


def nodes() -> list[dict[str, float]]:
    """The resources of each live node."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def room_for(threads: int) -> int:
    """How many workers of this many threads the live nodes could hold."""
    return sum(int(node.get("CPU", 0) // threads) for node in nodes())


def largest_memory(threads: int) -> int:
    """The most bytes that Ray allots to the tasks of any node with this many CPUs."""
    return max(int(node.get("memory", 0)) for node in nodes() if node.get("CPU", 0) >= threads)


def memory_each(workers: int, threads: int) -> int:
    """The bytes that each worker can count on, when Ray deals them out over the nodes in turn."""
    live = [(int(node.get("CPU", 0) // threads), int(node.get("memory", 0))) for node in nodes()]
    rounds = next(
        n for n in range(1, workers + 1) if sum(min(room, n) for room, _ in live) >= workers
    )
    return min(memory // min(room, rounds) for room, memory in live if room)


def free_room(threads: int) -> int:
    """As `room_for`, less what other jobs hold."""
    return sum(int(node.get("CPU", 0) // threads) for node in free_resources())


def soon_free(free: Callable[[], int], wanted: int, total: int) -> int:
    """What is free, once what was just let go has had a moment to show, if that could be enough."""
    deadline = time.monotonic() + 5
    while (found := free()) < wanted <= total and time.monotonic() < deadline:
        time.sleep(0.1)
    return found


def require_cpus(actors: int, threads: int) -> None:
    """Refuse what the cluster cannot give now."""
    total = room_for(threads)
    if (free := soon_free(lambda: free_room(threads), actors, total)) < actors:
        busy = f", and other jobs leave room for {free}" if total >= actors else ""
        raise InputError(
            f"{actors} workers with {threads} threads each need {actors * threads} CPUs; the "
            f"Ray cluster has room for {total} such workers{busy}; "
            + ("ask for fewer" if free else "add nodes, or see `ray status`")
        )
