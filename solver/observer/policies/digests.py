"""Policies boiled down to tables that a person can read."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.files.sheets import plain
from feint.solver.observer.labels import quote
from feint.solver.observer.stored import StageRows
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import read_counts
from feint.solver.observer.tables import OCCUPANCY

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


def traffic(game: SwarmGame, occupancy: pa.Table) -> pa.Table:
    """The expected `agents` on each edge at each stage, and how many of them are `hidden`.

    An edge that spans several stages has a row in each, and `enters` only in the first.
    """
    found = []
    for rows in StageRows.split({OCCUPANCY: occupancy}, OCCUPANCY, range(len(game.layers))):
        layer, moves = game.layers[rows.stage], rows.labels("move").cells
        mass = np.bincount(moves.indices.to_numpy(), rows.numbers("occupancy"))
        flows, hidden = (mass @ counts for counts in read_counts(layer.legs, moves.dictionary))
        found += [
            {
                "stage": rows.stage,
                "edge": layer.legs[i],
                "agents": flows[i],
                "hidden": hidden[i],
                "watched": leg.watched,
                "enters": layer.positions[leg.tail] != layer.legs[i],
            }
            for i, leg in enumerate(layer.shape.legs)
            if flows[i] > 0
        ]
    kinds = {"stage": "int32", "edge": "string", "agents": "double", "hidden": "double"}
    schema = pa.schema((kinds | {"watched": "bool", "enters": "bool"}).items())
    return pa.Table.from_pylist(found, schema)


def at_stage(table: pa.Table, stage: int | None) -> pa.Table:
    return table if stage is None else table.filter(pc.equal(table["stage"], stage))


def matching_states(labels: Iterable[str], wanted: str) -> list[str]:
    """The state of that name, or else a swarm's states with agents on the node of that name."""
    known, node = list(labels), re.compile(rf"(^|, ){re.escape(quote(wanted))}: \d")
    return [wanted] if wanted in known else [label for label in known if node.search(label)]
