"""A private Ray on this machine, which listens on loopback only and contacts nothing."""

import logging
import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray

from feint.cluster import internals

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` makes Ray upload the working folder
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback, on Linux too
}


@contextmanager
def local_ray(cpus: int, memory: int | None = None, gpus: int = 0) -> Iterator[None]:
    """Start Ray and stop it again. If the caller has started one, that is used and left running."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        home = stack.enter_context(_private_folder())
        # Without this file in HOME, the head node asks cloud metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        (home / ".ray").mkdir(0o700)
        (home / ".ray" / "auth_token").touch(0o600)
        (home / ".ray" / "auth_token").write_text(secrets.token_hex(32))
        # Ray caches the token: an earlier one must not replace this one, nor this one outlive it.
        internals.forget_token()
        stack.callback(internals.forget_token)
        stack.enter_context(internals.offline_constants())
        stack.callback(ray.shutdown)
        with environment(OFFLINE | _private_home(home)), own_sigterm_handler():
            internals.init_in(
                home / "ray",
                memory,
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        yield


@contextmanager
def _private_folder() -> Iterator[Path]:
    """Under /tmp, because the paths of Ray's sockets may not pass 107 bytes."""
    home = tempfile.mkdtemp(prefix="feint", dir="/tmp")
    script = Path(__file__).with_name("reaper.py")
    command = [sys.executable, "-P", str(script), str(os.getpid()), home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(home)


def _private_home(home: Path) -> dict[str, str]:
    """Another HOME, with the user's packages and compiled kernels still where they were."""
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": cache}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update({name: before[name] for name in values if name in before})


@contextmanager
def own_sigterm_handler() -> Iterator[None]:
    """`ray.init` installs one that exits, which would lose the run."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
