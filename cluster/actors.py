"""Workers on Ray actors. Mail goes from actor to actor, never through the driver."""

import pickle
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from feint.cluster.links import Address, Links
from feint.cluster.resources import require_cpus, room_for
from feint.solver.errors import FeintError, SolverError, WorkerLostError
from feint.solver.hosts import ThreadHost

_SECONDS_TO_START = 120
_INLINE = 100_000  # bytes up to which Ray sends an argument with the call


class Rack:
    """An actor: some workers on threads."""

    def __init__(self, threads: int) -> None:
        node = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        self.host, self.links = ThreadHost(threads), Links(node)
        self.index, self.racks = 0, 1

    def address(self) -> Address:
        return self.links.address

    def connect(self, index: int, addresses: list[Address], key: bytes) -> None:
        self.index, self.racks = index, len(addresses)
        self.links.connect(index, addresses, key)

    def start(self, call: bytes) -> None:
        threads = self.host.size
        self.host.start_share(self.index * threads, self.racks * threads, *pickle.loads(call))

    def deal(self, call: bytes) -> bytes:
        return _dumps(self.host.deal(*pickle.loads(call)))

    def run(self, call: bytes) -> bytes:
        """In a parcel, [i][j] goes from worker i of one rack to worker j of another."""
        turns, threads = self.host.begin(*pickle.loads(call)), self.host.size
        while not turns[0].finished:
            shares = (slice(rack * threads, (rack + 1) * threads) for rack in range(self.racks))
            parcels = self.links.exchange([[turn.value[s] for turn in turns] for s in shares])
            outboxes = [outbox for parcel in parcels for outbox in parcel]
            turns = self.host.resume(list(zip(*outboxes, strict=True)))
        return _dumps([turn.value for turn in turns])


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
            addresses, key = (
                _get([r.address.remote() for r in self._racks]),
                secrets.token_bytes(32),
            )
            _get([r.connect.remote(i, addresses, key) for i, r in enumerate(self._racks)])
        except BaseException:
            self.close()
            raise
        self.actors, self.size = len(self._racks), len(self._racks) * threads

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
        _get([rack.start.remote(call) for rack in self._racks])

    def deal(self, task: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        threads = self.size // self.actors
        shares = (_parcel(task, items[i * threads : (i + 1) * threads]) for i in range(self.actors))
        results = _get(
            [rack.deal.remote(share) for rack, share in zip(self._racks, shares, strict=True)]
        )
        return [result for share in results for result in pickle.loads(share)]

    def run(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        call = _parcel(program, *args)
        results = _get([rack.run.remote(call) for rack in self._racks])
        return [result for share in results for result in pickle.loads(share)]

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
