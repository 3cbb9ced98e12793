"""Plain functions as Ray tasks, within the cluster's CPUs and memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from feint.cluster.autoscaling import Growth
from feint.cluster.resources import nodes, room_for
from feint.solver.core.errors import SolverError, TooLargeError
from feint.solver.core.units import format_bytes

_QUEUED = 8


class Call(NamedTuple):
    """`arguments` are made only when the call is about to start."""

    arguments: Callable[[], tuple[Any, ...]]
    cpus: int
    memory: int
    last: bool  # whether its process is to end with it


def run_calls(
    function: Callable[..., Any],
    calls: Sequence[Call],
    at_once: int | None,
    stop: Callable[[], bool],
) -> Iterator[tuple[int, Any]]:
    """Each call's index and its result or exception, as they end.

    Without `at_once`, some more are submitted than there is room for, which makes an autoscaler add
    nodes. Once `stop` is true no more start, and those that are running get a Ctrl-C.
    """
    options: dict[str, Any] = {"max_retries": 1, "scheduling_strategy": "SPREAD"}
    usual: Any = ray.remote(**options)(function)
    last: Any = ray.remote(max_calls=1, **options)(_call)  # Ray counts calls by function
    waiting, running, cancelled = list(enumerate(calls)), dict[Any, int](), False
    growth: dict[int, Growth] = {}  # for each call that no live node is large enough for
    while running or (waiting and not stop()):
        most = at_once or room_for(calls[0].cpus) + _QUEUED
        while waiting and len(running) < most and not stop():
            index, call = waiting.pop(0)
            task, first = (last, [function]) if call.last else (usual, [])
            placed = task.options(num_cpus=call.cpus, memory=call.memory)
            running[placed.remote(*first, *call.arguments())] = index
        alive = nodes()  # asked each time: the only node that was large enough may have died
        for reference, index in list(running.items()):
            cpus, memory = calls[index].cpus, calls[index].memory
            if any(n.get("CPU", 0) >= cpus and n.get("memory", 0) >= memory for n in alive):
                growth.pop(index, None)
            elif not growth.setdefault(index, Growth()).expected():
                ray.cancel(reference, force=True)
                del running[reference]
                wanted = f"{cpus} CPUs and {format_bytes(memory)} of RAM"
                yield index, TooLargeError(f"no node has {wanted}")
        if stop() and not cancelled:
            cancelled = True
            for reference in running:
                ray.cancel(reference)
        for reference in ray.wait(list(running), timeout=0.2)[0] if running else ():
            try:
                result = ray.get(reference)
            except RayTaskError as error:
                result = error.cause
            except RayError as error:
                result = SolverError(" ".join(str(error).split())[:300])
            yield running.pop(reference), result


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
