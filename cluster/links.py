"""Direct connections between actors, for the vectors that shards exchange many times an iteration.

Through Ray's object store one exchange takes milliseconds, as long as the work between two.
Each actor listens on its node's Ray address only until the others have connected, and both ends
prove that they hold a key which the driver made for this run. From then on a message is plain
float64 numbers, neither encrypted nor signed: the lengths of some vectors, then their entries.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.errors import WorkerLostError

Address = tuple[str, int]
Parcel = Sequence[Floats]
_SECONDS_TO_CONNECT = 30
_SECONDS_AWAKE = 0.005


class Links:
    """One actor's connections to all others."""

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._server = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        self.address: Address = host, self._server.getsockname()[1]
        self._index = 0
        self._peers: dict[int, socket.socket] = {}
        self._unsent: dict[socket.socket, memoryview] = {}

    def connect(self, index: int, addresses: Sequence[Address], key: bytes) -> None:
        """Call those before me, then answer those after me."""
        self._index = index
        try:
            for other, address in enumerate(addresses[:index]):
                self._peers[other] = socket.create_connection(address, _SECONDS_TO_CONNECT)
                with _greeting(self._peers[other]) as link:
                    answer_challenge(link, key)
                    deliver_challenge(link, key)
                    link.send_bytes(index.to_bytes(4))
            self._answer(len(addresses) - 1, key)
        except (OSError, EOFError) as error:
            raise WorkerLostError(
                f"the Ray workers cannot reach each other ({error}); allow TCP between the nodes"
            ) from None
        finally:
            self._server.close()
        for peer in self._peers.values():
            peer.setblocking(False)

    def _answer(self, peers: int, key: bytes) -> None:
        """Each caller is challenged on a thread of its own, so a silent one delays no other."""
        callers, deadline = [], time.monotonic() + _SECONDS_TO_CONNECT
        self._server.settimeout(0.01)
        try:
            while len(self._peers) < peers:
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                with suppress(TimeoutError, ConnectionError):
                    callers.append(self._server.accept()[0])
                    threading.Thread(target=self._admit, args=(callers[-1], key)).start()
        finally:
            for stranger in set(callers) - set(self._peers.values()):
                with stranger, suppress(OSError):
                    stranger.shutdown(socket.SHUT_RDWR)  # which ends its thread

    def _admit(self, caller: socket.socket, key: bytes) -> None:
        with suppress(AuthenticationError, EOFError, OSError), _greeting(caller) as link:
            deliver_challenge(link, key)
            answer_challenge(link, key)
            self._peers[int.from_bytes(link.recv_bytes(4))] = caller

    def exchange(self, parcels: Sequence[Parcel]) -> list[Parcel]:
        """Send parcels[i] to actor i, and return what each sent to me. All hold as many vectors."""
        count, arrived = len(parcels), list(parcels)
        for other in ((self._index + turn) % count for turn in range(1, count)):
            lengths = [float(len(vector)) for vector in parcels[other]]
            message = np.concatenate([lengths, *parcels[other]], casting="no")
            self._unsent[self._peers[other]] = message.data.cast("B")
        try:
            for other in ((self._index - turn) % count for turn in range(1, count)):
                lengths = self._receive(self._peers[other], len(parcels[other])).tolist()
                edges = [0, *accumulate(map(int, lengths))]
                entries = self._receive(self._peers[other], edges[-1])
                arrived[other] = [entries[first:end] for first, end in pairwise(edges)]
            while self._send():
                self._sleep()
        except (OSError, EOFError):
            raise WorkerLostError("a Ray worker was lost (its connection closed)") from None
        return arrived

    def _send(self) -> bool:
        """Send what the sockets take without waiting, and say whether anything is left."""
        for peer, rest in list(self._unsent.items()):
            with suppress(BlockingIOError):
                self._unsent[peer] = rest[peer.send(rest) :]
            if not self._unsent[peer]:
                del self._unsent[peer]
        return bool(self._unsent)

    def _receive(self, peer: socket.socket, count: int) -> Floats:
        """It sends meanwhile, or two actors with large parcels would wait for each other.

        A short wait is spent awake: waking a core that has gone idle takes longer than most.
        """
        numbers, awake = np.empty(count), time.perf_counter() + _SECONDS_AWAKE
        rest = numbers.view(np.uint8).data
        while rest:
            self._send()
            try:
                got = peer.recv_into(rest)
            except BlockingIOError:
                if time.perf_counter() < awake:
                    os.sched_yield()
                else:
                    self._sleep(peer)
                continue
            if not got:
                raise EOFError
            rest = rest[got:]
        return numbers

    def _sleep(self, *awaited: socket.socket) -> None:
        """Wait until one of these can be read, or more can be sent."""
        poll = select.poll()
        for peer in {*awaited, *self._unsent}:
            events = select.POLLIN * (peer in awaited) | select.POLLOUT * (peer in self._unsent)
            poll.register(peer, events)
        poll.poll()


def _greeting(peer: socket.socket) -> Connection:
    """The socket as the standard library's challenges want it."""
    peer.setblocking(True)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Connection(os.dup(peer.fileno()))
