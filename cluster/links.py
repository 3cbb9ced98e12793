"""Direct connections between actors, for the vectors that shards exchange many times an iteration.

Through Ray's object store one exchange takes milliseconds, as long as the work between two.
Each actor listens on its node's Ray address only until the others have connected, and both ends
prove that they hold a key which the driver made for this run.
"""

import os
import pickle
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from feint.solver.errors import WorkerLostError

Address = tuple[str, int]
_SECONDS_TO_CONNECT = 30
_SECONDS_AWAKE = 0.005


class Links:
    """One actor's connections to all others."""

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._server = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        self._server.settimeout(_SECONDS_TO_CONNECT)
        self.address: Address = host, self._server.getsockname()[1]
        self._index, self._sender = 0, ThreadPoolExecutor(1)
        self._peers: dict[int, socket.socket] = {}

    def connect(self, index: int, addresses: Sequence[Address], key: bytes) -> None:
        """Call those before me, then answer those after me."""
        self._index = index
        try:
            for other, address in enumerate(addresses[:index]):
                self._peers[other] = socket.create_connection(address, _SECONDS_TO_CONNECT)
                with _greeting(self._peers[other]) as link:
                    answer_challenge(link, key)
                    deliver_challenge(link, key)
                    link.send(index)
            while len(self._peers) < len(addresses) - 1:
                self._accept(key)
        except (OSError, EOFError) as error:
            raise WorkerLostError(
                f"the Ray workers cannot reach each other ({error}); allow TCP between the nodes"
            ) from None
        finally:
            self._server.close()

    def _accept(self, key: bytes) -> None:
        peer = self._server.accept()[0]
        try:
            with _greeting(peer) as link:
                deliver_challenge(link, key)
                answer_challenge(link, key)
                self._peers[link.recv()] = peer
        except (AuthenticationError, EOFError, OSError):  # not one of ours
            peer.close()

    def exchange(self, parcels: Sequence[Any]) -> list[Any]:
        """Send parcels[i] to actor i, and return what each sent to me."""
        count, arrived, sending = len(parcels), list(parcels), []
        try:
            for other in ((self._index + turn) % count for turn in range(1, count)):
                data, sent = pickle.dumps(parcels[other], protocol=5), 0
                message = memoryview(len(data).to_bytes(8) + data)
                with suppress(BlockingIOError):
                    sent = self._peers[other].send(message, socket.MSG_DONTWAIT)
                if sent < len(message):  # the rest goes in the order in which they listen for me
                    sending.append(self._sender.submit(self._peers[other].sendall, message[sent:]))
            for other in ((self._index - turn) % count for turn in range(1, count)):
                size = int.from_bytes(_receive(self._peers[other], 8))
                arrived[other] = pickle.loads(_receive(self._peers[other], size))
            for rest in sending:
                rest.result()
        except (OSError, EOFError):
            raise WorkerLostError("a Ray worker was lost (its connection closed)") from None
        return arrived


def _receive(peer: socket.socket, size: int) -> bytearray:
    """A short wait is spent awake: waking a core that has gone idle takes longer than most."""
    data, awake = bytearray(size), time.perf_counter() + _SECONDS_AWAKE
    rest = memoryview(data)
    while rest:
        try:
            got = peer.recv_into(rest, 0, socket.MSG_DONTWAIT * (time.perf_counter() < awake))
        except BlockingIOError:
            os.sched_yield()
            continue
        if not got:
            raise EOFError
        rest = rest[got:]
    return data


def _greeting(peer: socket.socket) -> Connection:
    """The socket as the standard library's challenges want it."""
    peer.setblocking(True)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Connection(os.dup(peer.fileno()))
