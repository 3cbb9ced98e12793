"""Workers on Ray actors. Mail goes from actor to actor, never through the driver."""

import pickle
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from feint.cluster.gpus import all_gpus, require_gpus
from feint.cluster.links import Address, Links
from feint.cluster.resources import require_cpus, room_for
from feint.solver.core.errors import FeintError, SolverError, WorkerLostError
from feint.solver.core.hosts import ThreadHost

_SECONDS_TO_START = 120
_INLINE = 100_000  # bytes up to which Ray sends an argument with the call


class WorkerActor:
    """A Ray actor that holds some workers, on threads."""

    def __init__(self, threads: int, local: type[ThreadHost]) -> None:
        node = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        self.host, self.links = local(threads), Links(node)
        self.index, self.actors = 0, 1

    def address(self) -> Address:
        return self.links.address

    def connect(self, index: int, addresses: list[Address], key: bytes) -> None:
        self.index, self.actors = index, len(addresses)
        self.links.connect(index, addresses, key)

    def start(self, call: bytes) -> None:
        threads = self.host.size
        self.host.start_share(self.index * threads, self.actors * threads, *pickle.loads(call))

    def deal(self, call: bytes) -> bytes:
        return _dumps(self.host.deal(*pickle.loads(call)))

    def run(self, call: bytes) -> bytes:
        """A parcel holds the vectors from one actor's workers to another's, sender by sender."""
        turns, threads = self.host.begin(*pickle.loads(call)), self.host.size
        shares = [slice(i * threads, (i + 1) * threads) for i in range(self.actors)]
        while not turns[0].finished:
            parcels = [[vector for turn in turns for vector in turn.value[s]] for s in shares]
            mail = [vector for parcel in self.links.exchange(parcels) for vector in parcel]
            turns = self.host.resume([mail[worker::threads] for worker in range(threads)])
        return _dumps([turn.value for turn in turns])


class RayHost:
    """Ray actors with `threads` CPUs each, and a GPU if `gpu` is set, spread over the nodes.

    Each actor keeps its workers in a host of the kind `local`.
    With `shrink`, as after a loss, it makes do with as many as the live nodes have room for.
    """

    def __init__(
        self,
        actors: int,
        threads: int,
        shrink: bool = False,
        local: type[ThreadHost] = ThreadHost,
        gpu: bool = False,
    ) -> None:
        if not shrink:
            require_gpus(actors * gpu)
            require_cpus(actors, threads)
        place = ray.remote(num_cpus=threads, num_gpus=int(gpu), scheduling_strategy="SPREAD")
        actor: Any = place(WorkerActor)
        self._actors = [actor.remote(threads, local) for _ in range(actors)]
        try:
            self._await_actors(threads, gpu, shrink)
            addresses = _get([actor.address.remote() for actor in self._actors])
            key = secrets.token_bytes(32)
            _get([actor.connect.remote(i, addresses, key) for i, actor in enumerate(self._actors)])
        except BaseException:
            self.close()
            raise
        self.actors, self.size = len(self._actors), len(self._actors) * local(threads).size

    def _await_actors(self, threads: int, gpu: bool, shrink: bool) -> None:
        """Ray would wait for ever for an actor that has no room, as when a node has just died."""
        pending = {actor.address.remote(): actor for actor in self._actors}
        ready, deadline = list[Any](), time.monotonic() + _SECONDS_TO_START
        while pending and len(ready) < room_for(threads) and time.monotonic() < deadline:
            if gpu and len(ready) >= all_gpus():
                break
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
                f"only {len(ready)} of {len(self._actors)} Ray workers started; see `ray status`, "
                "and check that every node has feint's dependencies"
            )
        for actor in pending.values():
            ray.kill(actor)
        self._actors = [actor for actor in self._actors if actor in ready]

    def start(self, factory: Callable[..., Any], *args: Any) -> None:
        call = _parcel(factory, *args)
        _get([actor.start.remote(call) for actor in self._actors])

    def deal(self, task: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        threads = self.size // self.actors
        shares = (_parcel(task, items[i * threads : (i + 1) * threads]) for i in range(self.actors))
        results = _get(
            [actor.deal.remote(share) for actor, share in zip(self._actors, shares, strict=True)]
        )
        return [result for share in results for result in pickle.loads(share)]

    def run(self, program: Callable[..., Any], *args: Any) -> list[Any]:
        call = _parcel(program, *args)
        results = _get([actor.run.remote(call) for actor in self._actors])
        return [result for share in results for result in pickle.loads(share)]

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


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
