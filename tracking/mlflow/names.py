"""The keys and texts that MLflow takes. It refuses a whole batch for one that it does not."""

import re
from collections.abc import Mapping
from typing import TypeVar

LONGEST_KEY, LONGEST_EXPERIMENT, LONGEST_PARAMETER, LONGEST_TAG = 250, 500, 6000, 8000

T = TypeVar("T")


def as_key(name: str) -> str:
    """The nearest key that is valid. Keys are also paths, which must be in normal form."""
    key = re.sub(r"[^/\w.\- :]|^\.(?=\.)|^/|/(?=/|\Z)", "_", name[:LONGEST_KEY])
    return "/".join("_" if part in ("", ".", "..") else part for part in key.split("/"))


def as_keys(entries: Mapping[str, T]) -> dict[str, T]:
    """The entries under valid keys that are all different."""
    valid = {name: value for name, value in entries.items() if as_key(name) == name}
    for name in [name for name in entries if name not in valid]:
        key, number = as_key(name), 1
        while key in valid:
            number += 1
            key = f"{as_key(name)[: LONGEST_KEY - 10]}_{number}"
        valid[key] = entries[name]
    return valid


def as_text(text: str, longest: int) -> str:
    """Text that a database can hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")[:longest]
