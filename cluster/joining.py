"""Joining a Ray cluster that someone else started, or saying within seconds why not."""

import ipaddress
import logging
import queue
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray

from feint.cluster import internals
from feint.cluster.embedded import environment, own_sigterm_handler
from feint.solver.core.errors import InputError

_SECONDS_TO_ANSWER = 8
# Under `ray job submit`, Ray else refuses a job that has `excludes` or `py_modules` of its own.
_IN_A_JOB = {"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}
# numba's cache goes with the package. It is keyed by source and processor, so like nodes use it.
_UNSENT = ["*.pyc*", "*.tmp.*"]
_TOKEN = "put the cluster's token in ~/.ray/auth_token or RAY_AUTH_TOKEN"


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Connect, ship feint to the nodes, and disconnect. A caller's own connection is used as is."""
    if ray.is_initialized():
        yield
        return
    address, loopback = _reach(address)
    package = Path(sys.modules["feint"].__file__ or "").parent
    with ExitStack() as stack:
        stack.enter_context(internals.offline_constants(loopback))
        _greet(address)
        stack.callback(ray.shutdown)
        try:
            with own_sigterm_handler(), environment(_IN_A_JOB):
                ray.init(
                    address=address,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    runtime_env={"py_modules": [str(package)], "excludes": _UNSENT},
                )
        except (RuntimeError, ValueError, ConnectionError) as error:
            raise InputError(
                f"--address: cannot join {address} ({_brief(error)}); run feint on one of the "
                "cluster's nodes"
            ) from None
        yield


def _reach(address: str) -> tuple[str, bool]:
    """HOST:PORT, once something is known to listen there; and whether it is on loopback."""
    if address == "auto":
        try:
            address = internals.auto_address()
        except ConnectionError:
            raise InputError(
                "--address: auto found no Ray cluster; start one, set RAY_ADDRESS or give HOST:PORT"
            ) from None
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "//" in host:
        raise InputError(f"--address: {address!r} is not valid; give the head's HOST:PORT, or auto")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=4) as connection:
            return address, ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except OSError as error:
        raise InputError(
            f"--address: nothing answers at {address} ({error.strerror or error}); check that the "
            "head node is up, and the port that `ray start --head` printed"
        ) from None


def _greet(address: str) -> None:
    """Check the token and the versions, which `ray.init` may retry for minutes."""
    outcome: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def ask() -> None:
        try:
            internals.check_head(address)
            outcome.put(None)
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        error = outcome.get(timeout=_SECONDS_TO_ANSWER)
    except queue.Empty:
        raise InputError(
            f"--address: what listens at {address} does not answer as a Ray head; check the port"
        ) from None
    if error is not None and "version" in str(error).lower():
        raise InputError(f"--address: {_brief(error)}; install the cluster's Ray and Python here")
    if error is not None:
        reason = _brief(error).partition(". ")[0]
        raise InputError(f"--address: {address} refused the connection ({reason}); {_TOKEN}")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:240]
