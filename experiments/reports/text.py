"""Estimates and small tables as lines of text, and as strict JSON."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from feint.experiments.reports.pages import Titled, cell_text
from feint.solver.core.arrays import Floats
from feint.solver.core.units import finite

_ALIGNED = 64  # a longer cell pushes the rest of its own row along
_ROUNDING = 1e-12  # samples that differ by this share of their size are equal


def interval(values: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and the half-width of Student's 95% confidence interval."""
    from scipy.special import stdtrit

    error = values.std(axis=0, ddof=1) / math.sqrt(len(values))
    varies = np.ptp(values, axis=0) > _ROUNDING * abs(values).max(axis=0)
    return values.mean(axis=0), stdtrit(len(values) - 1, 0.975) * error * varies


def estimate(mean: float, ci95: float) -> str:
    """A mean of episodes, in words."""
    if math.isinf(mean):
        return "infinite"
    return f"{mean:.6g} ± {ci95:.2g} (95% confidence)" if ci95 else f"{mean:.6g} in every episode"


def table_lines(
    table: pa.Table, most: int | None, more: str = "", titled: Titled = str
) -> list[str]:
    """The first rows under a header, and how to see the others."""
    shown = table.slice(0, most)
    columns = [
        [name, *(cell_text(cell, name, titled) for cell in shown[name].to_pylist())]
        for name in shown.column_names
    ]
    widths = [min(max(map(len, column)), _ALIGNED) for column in columns]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
    if left := len(table) - len(shown):
        lines.append(f"... and {left:,} more rows{more}")
    return lines


def filled(table: pa.Table) -> pa.Table:
    """The table less its empty columns."""
    return table.select([key for key in table.column_names if table[key].null_count < len(table)])


def records(table: pa.Table) -> list[dict[str, Any]]:
    """The rows, with None for a number that is not finite."""
    return [strict(row.items()) for row in table.to_pylist()]


def strict(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {k: finite(v) if isinstance(v, float) else v for k, v in fields}
