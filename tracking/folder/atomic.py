"""Writing a file or a folder so that it is whole or absent, whenever the process dies."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from feint.solver.core.errors import InputError, SolverError

_ROOM = 200  # bytes of a path that are left for the files which feint puts under it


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


@contextmanager
def examining(path: Path) -> Iterator[None]:
    """Refuse a user's path that cannot name a file, or that the block fails to look at."""
    shown = repr(text if len(text := str(path)) <= 200 else f"{text[:60]}…{text[-60:]}")
    if bad := re.search("[\0\ud800-\udfff]", text):
        raise InputError(f"the path {shown} has {bad[0]!r}, which is not text; choose another")
    try:
        longest_name, longest = (os.pathconf("/", f"PC_{part}_MAX") for part in ("NAME", "PATH"))
        if len(os.fsencode(path.absolute())) > longest - _ROOM or any(
            len(os.fsencode(name)) > longest_name for name in path.parts
        ):
            raise InputError(
                f"the path {shown} is too long; keep it to {longest - _ROOM:,} bytes, and each "
                f"name in it to {longest_name}"
            )
        yield
    except OSError as error:
        raise InputError(
            f"the path {shown} cannot be used ({error.strerror}); choose another"
        ) from None


def require_new(path: Path, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse a path that holds something, or with `suffixes`, a file of another type."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{str(path)!r} has no known format; end it in {' or '.join(suffixes)}")
    with examining(path):
        taken = path.exists() and (suffixes or not path.is_dir() or any(path.iterdir()))
    if taken:
        raise InputError(f"{str(path)!r} already exists, and feint never overwrites; name another")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path to make a user's new file or folder at. It moves to `path` if the block ends well."""
    target = Path(os.path.realpath(path))  # `resolve` raises on a loop of links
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
