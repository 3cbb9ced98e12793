"""Policies boiled down to tables that a person can read."""

import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.files.sheets import plain

DUST = 1e-9  # a chance that summaries leave out: it is a solver's rounding


def summed(table: pa.Table, keys: list[str], weight: str) -> pa.Table:
    """One row for each distinct value of the keys, with its total weight."""
    groups = table.select([*keys, weight]).unify_dictionaries().group_by(keys, use_threads=False)
    return groups.aggregate([(weight, "sum")]).rename_columns({f"{weight}_sum": weight})


def conditional(table: pa.Table, given: str, choice: str, weight: str) -> pa.Table:
    """Each stage's likeliest cases first, with the likeliest choices in each."""
    joint = plain(summed(table, ["stage", given, choice], weight))
    cases = summed(joint, ["stage", given], weight).rename_columns({weight: "chance"})
    rows = joint.filter(pc.field(weight) > DUST).join(cases, ["stage", given])
    columns = {key: rows[key] for key in ("stage", given, "chance", choice)}
    columns["probability"] = pc.divide(rows[weight], rows["chance"])
    order = ["stage", ("chance", "descending"), given, ("probability", "descending"), choice]
    return pa.table(columns).sort_by([(k, "ascending") if isinstance(k, str) else k for k in order])


def at_stage(table: pa.Table, stage: int | None) -> pa.Table:
    return table if stage is None else table.filter(pc.equal(table["stage"], stage))
