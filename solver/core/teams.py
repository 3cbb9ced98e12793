"""A *team* is the threads of one process, when they all work on one worker's arrays.

They share a list of tasks in compiled code. A thread claims the next one once all that it depends
on are done. So a thread that waits, or that has lost its core, holds up no other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from feint.solver.core.arrays import Ints, inlined
from feint.solver.core.hosts import ThreadHost

_CLAIMED, _DONE = 0, 16  # two counters, on cache lines of their own
_SPINS = 30_000  # looks at the counters, about 0.1 ms, before a thread gives up its core
_sleep = types.ExternalFunction("usleep", types.intc(types.uintc))


class TeamHost(ThreadHost):
    """One worker, whose factory is told the `threads` that it may use."""

    def __init__(self, threads: int = 1) -> None:
        super().__init__(1)
        self.threads = threads

    def start_share(self, first: int, total: int, factory: Callable[..., Any], *args: Any) -> None:
        super().start_share(first, total, partial(factory, threads=self.threads), *args)


def new_counters() -> Ints:
    """What a team counts its tasks with."""
    return np.zeros(2 * _DONE, np.int64)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, args[1:2]
    )


@intrinsic  # type: ignore[untyped-decorator]
def _increment(typing: Any, counters: Any, index: Any) -> Any:
    """Atomically, and after all earlier writes."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, one = _address(context, builder, signature, args), args[1].type(1)
        return builder.atomic_rmw("add", address, one, "acq_rel")

    return types.int64(counters, types.int64), code


@intrinsic  # type: ignore[untyped-decorator]
def _advance(typing: Any, counters: Any, index: Any, old: Any) -> Any:
    """Increment a counter atomically if it is still `old`, and say whether it was."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, new = (
            _address(context, builder, signature, args),
            builder.add(args[2], args[2].type(1)),
        )
        return builder.extract_value(builder.cmpxchg(address, args[2], new, "monotonic"), 1)

    return types.boolean(counters, types.int64, types.int64), code


@intrinsic  # type: ignore[untyped-decorator]
def _read(typing: Any, counters: Any, index: Any) -> Any:
    """Atomically, and before all later reads."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.int64), code


@inlined
def claim(counters: Ints, after: Ints, rounds: int) -> int:
    """The number of the next task, which may now begin, or -1 if none is left.

    The list is gone through `rounds` times, and the numbers run on. Task i of a round waits for the
    earlier rounds, and for the first after[i] tasks of its own.
    """
    looks = 0
    while True:
        number: int = _read(counters, _CLAIMED)
        if number >= rounds * len(after):
            return -1
        task = number % len(after)
        if _read(counters, _DONE) < number - task + after[task]:
            looks += 1
            if looks > _SPINS:
                _sleep(20)
        elif _advance(counters, _CLAIMED, number):
            return number


@inlined
def finish(counters: Ints) -> None:
    """Count the task that this thread claimed as done."""
    _increment(counters, _DONE)
