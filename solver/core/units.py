"""Sizes, durations and counts, as people type and read them."""

import math
import re

IDLE_BYTES = 280_000_000  # of a process that holds no game; see benchmarks/fits/building.py
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_seconds(text: str) -> float:
    """`90`, `15m` or `72h`, in seconds; `none` is no limit."""
    if text.strip().lower() in ("none", "inf"):
        return math.inf
    match = re.fullmatch(r"\s*(\d*\.?\d+(?:e[+-]?\d+)?)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in _SECONDS:
        raise ValueError("give seconds, or a duration such as 90s, 15m, 72h or 2d, or none")
    return float(match[1]) * _SECONDS[match[2]]


def finite(number: float) -> float | None:
    """A number as strict JSON has it."""
    return number if math.isfinite(number) else None


def format_count(count: int) -> str:
    """A whole number of any size."""
    if count < 10**12:
        return f"{count:,}"
    exponent = math.floor(math.log10(count))
    return f"{count / 10**exponent:.1f}e{exponent}"


def plural(count: int, noun: str, several: str = "") -> str:
    """`1 edge` or `1,200 edges`. Give `several` for a noun that does not just add an s."""
    return f"{format_count(count)} {noun if count == 1 else several or noun + 's'}"


def format_ram(size: int) -> str:
    """What a game takes in a process."""
    return f"about {format_bytes(size)} of RAM, on top of Python's {format_bytes(IDLE_BYTES)}"


def format_bytes(size: int) -> str:
    """A size in decimal units."""
    if size >= 10**18:
        return f"{format_count(size)} bytes"
    for power, unit in ((15, "PB"), (12, "TB"), (9, "GB"), (6, "MB")):
        if size >= 10**power:
            return f"{size / 10**power:.1f} {unit}"
    return f"{size / 1000:.1f} kB"
