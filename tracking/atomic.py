"""Writing a file or a folder so that it is whole or absent, whenever the process dies."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from feint.solver.errors import InputError, SolverError


@contextmanager
def replacing(target: Path, first: Callable[[], object] = lambda: None) -> Iterator[BinaryIO]:
    """A file that takes the place of `target` once it is on disk, and after `first` is called."""
    partial = target.with_name(f".{target.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        first()
        partial.replace(target)
    except OSError as error:
        raise SolverError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(target: Path, value: Any, indent: int | None = 2) -> None:
    with replacing(target) as file:
        file.write(json.dumps(value, indent=indent, ensure_ascii=False).encode() + b"\n")


def require_new(path: Path, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse a path that holds something, or with `suffixes`, a file of another type."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{str(path)!r} has no known format; end it in {' or '.join(suffixes)}")
    if path.exists() and (suffixes or not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{str(path)!r} already exists, and feint never overwrites; name another")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path to make a user's new file or folder at. It moves to `path` if the block ends well."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", ".", target.parent) as scratch:
            yield (draft := Path(scratch, f"draft{path.suffix.lower()}"))
            require_new(path)
            if target.is_dir():  # it stays itself, since it may be someone's working folder
                for part in list(draft.iterdir()):
                    part.replace(target / part.name)
            else:
                draft.replace(target)
    except OSError as error:
        raise InputError(
            f"{str(path)!r} cannot be written ({error.strerror}); choose another place"
        ) from None
