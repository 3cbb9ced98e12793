"""Writing a file so that it is whole or absent, whenever the process dies."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from feint.solver.errors import SolverError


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
