"""Finding a folder for a run, and keeping other processes out of it.

One process at a time may write a folder. The operating system lifts its lock when it dies.
"""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from feint.solver.core.errors import InputError
from feint.tracking.folder.atomic import examining

RUNS, MANIFEST, LOCK = Path("feint-runs"), "manifest.json", ".lock"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make a folder if need be, and keep other processes from writing it."""
    with examining(path):
        lock = FileLock(path / LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {path}; wait for it, or stop it") from None
    except OSError as error:
        raise InputError(
            f"the folder {str(path)!r} cannot be written ({error.strerror}); choose another"
        ) from None
    try:
        yield
    finally:
        lock.release()


def new_path(name: str, suffix: str | None = None) -> Path:
    """A name for a folder in feint-runs: by default a new one, with the time."""
    stem = re.sub(r"[^\w-]+", "-", name)[:40].strip("-")
    return RUNS / f"{stem}-{suffix or time.strftime(f'%Y%m%d-%H%M%S-{secrets.token_hex(2)}')}"


def holds(path: Path, name: str = MANIFEST) -> bool:
    """Whether a user's path is a folder with this file in it."""
    with examining(path):
        return (path / name).exists()


def require_unused(path: Path) -> None:
    """Refuse a path where a run would overwrite something.

    A lock with no manifest marks what a run left when it was killed before it had begun.
    """
    with examining(path):
        names = {file.name for file in path.iterdir()} if path.is_dir() else set()
    debris = {LOCK, "game", "memory.parquet", ".memory.parquet.partial", f".{MANIFEST}.partial"}
    if path.is_file() or (names and not (LOCK in names and names <= debris)):
        remedy = ", or go on with that run by --resume" if MANIFEST in names else ""
        raise InputError(
            f"{str(path)!r} already exists, and feint never overwrites; name a new folder{remedy}"
        )
