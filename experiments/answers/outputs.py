"""Files and folders that appear whole or not at all, and never in place of another."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feint.solver.errors import InputError


def require_new(path: Path, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse a path that holds something, or with `suffixes`, a file of another type."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{str(path)!r} has no known format; end it in {' or '.join(suffixes)}")
    if path.exists() and (suffixes or not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{str(path)!r} already exists, and feint never overwrites; name another")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path to make a file or a folder at. It moves to `path` when the block ends well."""
    scratch = path.resolve().with_name(f".{secrets.token_hex(4)}.partial")
    try:
        scratch.mkdir(parents=True)
        yield (draft := scratch / f"draft{path.suffix.lower()}")
        require_new(path)
        if path.is_dir():  # it stays itself, since it may be someone's working folder
            for part in list(draft.iterdir()):
                part.replace(path / part.name)
        else:
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(
            f"{str(path)!r} cannot be written ({error.strerror}); choose another place"
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
