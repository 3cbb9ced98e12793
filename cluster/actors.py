"""Workers on Ray actors. Mail goes from actor to actor by reference, never through the driver."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from feint.cluster.embedded import local_ray
from feint.solver.errors import FeintError, InputError, SolverError
from feint.solver.hosts import Mail, ThreadHost, Turn


_INLINE = 100_000  # bytes up to which Ray sends an argument with the call


class Rack:
    """An actor: some workers on threads.

    Each call of a program returns the workers' results, or None while they are not done, and then
    one parcel for each rack: parcel[i][j] goes from this rack's worker i to that rack's worker j.
    """

    def __init__(self, racks: int, threads: int) -> None:
        self.racks, self.host = racks, ThreadHost(threads)

    def start(self, index: int, call: bytes) -> None:
        threads = self.host.size
        self.host.start_share(index * threads, self.racks * threads, *pickle.loads(call))

    def begin(self, call: bytes) -> list[Any]:
        return self._pack(self.host.begin(*pickle.loads(call)))

    def resume(self, *parcels: Sequence[Mail]) -> list[Any]:
        outboxes = [outbox for parcel in parcels for outbox in parcel]
        return self._pack(self.host.resume(list(zip(*outboxes, strict=True))))

    def _pack(self, turns: list[Turn]) -> list[Any]:
        if turns[0].finished:
            return [pickle.dumps([turn.value for turn in turns], protocol=5)] + [None] * self.racks
        threads = self.host.size
        shares = (slice(rack * threads, (rack + 1) * threads) for rack in range(self.racks))
        return [None, *([turn.value[share] for turn in turns] for share in shares)]


class RayHost:
    """`actors` Ray actors with `threads` workers each."""

    def __init__(self, actors: int, threads: int) -> None:
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if actors * threads > cpus:  # Ray would wait for ever
            raise InputError(
                f"{actors} workers with {threads} threads each need {actors * threads} CPUs, and "
                f"the Ray cluster has {cpus}; ask for fewer"
            )
        self.size = actors * threads
        rack: Any = ray.remote(num_cpus=threads)(Rack)
        self._racks = [rack.remote(actors, threads) for _ in range(actors)]
        self._begin = [rack.begin.options(num_returns=1 + actors) for rack in self._racks]
        self._resume = [rack.resume.options(num_returns=1 + actors) for rack in self._racks]

    def start(self, factory: Callable[..., Any], *args: Any) -> None:
        call = _parcel(factory, *args)
        _get([rack.start.remote(i, call) for i, rack in enumerate(self._racks)])

    def run(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        call = _parcel(program, *args)
        calls = [begin.remote(call) for begin in self._begin]
        while (results := _get([returns[0] for returns in calls]))[0] is None:
            calls = [
                resume.remote(*(returns[1 + i] for returns in calls))
                for i, resume in enumerate(self._resume)
            ]
        return [result for share in results for result in pickle.loads(share)]

    def close(self) -> None:
        for rack in self._racks:
            ray.kill(rack)


def _parcel(*call: Any) -> Any:
    """Serialised once for all actors, and so that arrays arrive writable.

    Ray's own arrive read-only, for which numba would compile every kernel again.
    """
    data = pickle.dumps(call, protocol=5)
    return ray.put(data) if len(data) > _INLINE else data


def _get(references: list[Any]) -> list[Any]:
    try:
        return ray.get(references)
    except RayTaskError as error:
        if isinstance(error.cause, FeintError | MemoryError):
            raise error.cause from None
        raise
    except RayError as error:
        raise SolverError(f"a Ray worker was lost: {str(error).splitlines()[0]}") from error


@contextmanager
def ray_host(actors: int, threads: int) -> Iterator[RayHost]:
    """Actors on the caller's Ray, or else on an embedded one."""
    with local_ray(actors * threads):
        host = RayHost(actors, threads)
        try:
            yield host
        finally:
            host.close()
