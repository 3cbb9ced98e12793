"""Workers on Ray actors. Mail goes from actor to actor by reference, never through the driver."""

import pickle
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from feint.cluster.resources import require_cpus, room_for
from feint.solver.errors import FeintError, SolverError, WorkerLostError
from feint.solver.hosts import Mail, ThreadHost, Turn

_SECONDS_TO_START = 120
_INLINE = 100_000  # bytes up to which Ray sends an argument with the call


class Rack:
    """An actor: some workers on threads.

    Each call of a program returns the workers' results, or None while they are not done, and then
    one parcel for each other rack: parcel[i][j] goes from worker i here to worker j there.
    """

    def __init__(self, threads: int) -> None:
        self.host = ThreadHost(threads)
        self.index, self.racks = 0, 1
        self._results: bytes | None = None
        self._own: list[Mail] = []  # the parcel for this rack, which need not travel

    def start(self, index: int, racks: int, call: bytes) -> None:
        self.index, self.racks, threads = index, racks, self.host.size
        self.host.start_share(index * threads, racks * threads, *pickle.loads(call))

    def deal(self, call: bytes) -> bytes:
        return _dumps(self.host.deal(*pickle.loads(call)))

    def begin(self, call: bytes) -> Any:
        self._results = None
        return self._pack(self.host.begin(*pickle.loads(call)))

    def resume(self, *parcels: bytes) -> Any:
        """A call after the program has ended returns its results again."""
        if self._results is not None:
            return self._pack([])
        arrived = [pickle.loads(parcel) for parcel in parcels]
        arrived.insert(self.index, self._own)
        outboxes = [outbox for parcel in arrived for outbox in parcel]
        return self._pack(self.host.resume(list(zip(*outboxes, strict=True))))

    def _pack(self, turns: list[Turn]) -> Any:
        returns: list[bytes | None]
        if not turns or turns[0].finished:
            self._results = self._results or _dumps([turn.value for turn in turns])
            returns = [self._results] + [None] * (self.racks - 1)
        else:
            threads = self.host.size
            shares = (slice(rack * threads, (rack + 1) * threads) for rack in range(self.racks))
            parcels = [[turn.value[share] for turn in turns] for share in shares]
            self._own = parcels.pop(self.index)
            returns = [None, *map(_dumps, parcels)]
        return returns if self.racks > 1 else returns[0]


class RayHost:
    """Ray actors with `threads` workers each, spread over the nodes.

    With `shrink`, as after a loss, it makes do with as many as the live nodes have room for.
    """

    def __init__(self, actors: int, threads: int, shrink: bool = False) -> None:
        if not shrink:
            require_cpus(actors, threads)
        rack: Any = ray.remote(num_cpus=threads, scheduling_strategy="SPREAD")(Rack)
        self._racks = [rack.remote(threads) for _ in range(actors)]
        try:
            self._await_racks(threads, shrink)
        except BaseException:
            self.close()
            raise
        self.actors, self.size = len(self._racks), len(self._racks) * threads
        self._exchanges: dict[Callable[..., Any], int] = {}
        self._begin = [rack.begin.options(num_returns=self.actors) for rack in self._racks]
        self._resume = [rack.resume.options(num_returns=self.actors) for rack in self._racks]

    def _await_racks(self, threads: int, shrink: bool) -> None:
        """Ray would wait for ever for an actor that has no room, as when a node has just died."""
        pending = {rack.__ray_ready__.remote(): rack for rack in self._racks}
        ready, deadline = list[Any](), time.monotonic() + _SECONDS_TO_START
        while pending and len(ready) < room_for(threads) and time.monotonic() < deadline:
            for done in ray.wait(list(pending), timeout=0.5)[0]:
                try:
                    _get([done])
                    ready.append(pending.pop(done))
                except WorkerLostError:
                    if not shrink:
                        raise
                    del pending[done]
        if not ready or (pending and not shrink):
            raise SolverError(
                f"only {len(ready)} of {len(self._racks)} Ray workers started; see `ray status`, "
                "and check that every node has feint's dependencies"
            )
        for rack in pending.values():
            ray.kill(rack)
        self._racks = [rack for rack in self._racks if rack in ready]

    def start(self, factory: Callable[..., Any], *args: Any) -> None:
        call = _parcel(factory, *args)
        _get([rack.start.remote(i, self.actors, call) for i, rack in enumerate(self._racks)])

    def deal(self, task: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        threads = self.size // self.actors
        shares = (_parcel(task, items[i * threads : (i + 1) * threads]) for i in range(self.actors))
        results = _get(
            [rack.deal.remote(share) for rack, share in zip(self._racks, shares, strict=True)]
        )
        return [result for share in results for result in pickle.loads(share)]

    def run(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        """As many exchanges as the program had last time are queued without waiting for any."""
        call, exchanges = _parcel(program, *args), 0
        calls = [begin.remote(call) for begin in self._begin]
        while True:
            calls = calls if self.actors > 1 else [calls]
            if exchanges >= self._exchanges.get(program, 0):
                results = _get([returns[0] for returns in calls])
                if results[0] is not None:
                    self._exchanges[program] = exchanges
                    return [result for share in results for result in pickle.loads(share)]
            calls = [
                resume.remote(*(sent[i + (i < j)] for j, sent in enumerate(calls) if j != i))
                for i, resume in enumerate(self._resume)
            ]
            exchanges += 1

    def close(self) -> None:
        for rack in self._racks:
            ray.kill(rack)


def _dumps(value: Any) -> bytes:
    return pickle.dumps(value, protocol=5)


def _parcel(*call: Any) -> Any:
    """Serialised once for all actors, and so that arrays arrive writable.

    Ray's own arrive read-only, for which numba would compile every kernel again.
    """
    data = _dumps(call)
    return ray.put(data) if len(data) > _INLINE else data


def _get(references: list[Any]) -> list[Any]:
    try:
        return ray.get(references)
    except RayTaskError as error:
        if isinstance(error.cause, FeintError | MemoryError):
            raise error.cause from None
        raise
    except RayError as error:
        reason = str(error).strip().splitlines()[-1]
        raise WorkerLostError(f"a Ray worker was lost ({reason})") from error
