"""Policies boiled down to tables that a person can read."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.experiments.reports.naming import STORED
from feint.experiments.reports.simulate import episodes_of
from feint.experiments.runs.observer_solution import ObserverSolution
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain
from feint.solver.observer.labels import quote
from feint.solver.observer.policies.traffic import DUST

CAPTIONS = {
    "swarm": "The swarm's moves: the chance of each state, and of each move there. They are "
    "averaged over what the swarm remembers; the table swarm_policy has the policy itself.",
    "observer": "The observer's guesses after each observation, as seen in sampled episodes. They "
    "are averaged over what it remembers; the table observer_policy has the policy itself.",
    "player": "The player's policy beside the average player's, the most visited states first.",
    "opponent": "The opponent's policy, where it has a choice.",
    "values": "Bounds on the value from each state, and its expected visits in a run.",
    "states": "Which states are winning, traps, and in the almost-sure winning set.",
}
EPISODES = 1000


def swarm_digest(occupancy: pa.Table) -> pa.Table:
    return _conditional(occupancy, "state", "move", "occupancy")


def observer_digest(steps: pa.Table) -> pa.Table:
    """From the steps of some episodes."""
    weight = np.full(len(steps), 1 / (steps["episode"][-1].as_py() + 1))
    return _conditional(steps.append_column("weight", [weight]), "observation", "guess", "weight")


def sampled_steps(solution: ObserverSolution, *observers: str, stages: int = 0) -> list[pa.Table]:
    """For each observer. There are fewer episodes where they are long."""
    episodes = int(np.clip(50_000 / solution.size["stages"], 10, EPISODES))
    return episodes_of(solution, episodes, 0, Place("simulate"), STORED, observers, stages)


def _conditional(table: pa.Table, given: str, choice: str, weight: str) -> pa.Table:
    """Each stage's likeliest cases first, with the likeliest choices in each."""
    table = table.select(["stage", given, choice, weight]).unify_dictionaries()
    joint = plain(table.group_by(["stage", given, choice]).aggregate([(weight, "sum")]))
    mass = f"{weight}_sum"
    cases = joint.group_by(["stage", given]).aggregate([(mass, "sum")])
    rows = joint.filter(pc.field(mass) > DUST).join(cases, ["stage", given])
    columns = {key: rows[key] for key in ("stage", given)} | {
        "chance": rows[f"{mass}_sum"],
        choice: rows[choice],
        "probability": pc.divide(rows[mass], rows[f"{mass}_sum"]),
    }
    order = ["stage", ("chance", "descending"), given, ("probability", "descending"), choice]
    return pa.table(columns).sort_by([(k, "ascending") if isinstance(k, str) else k for k in order])


def matching_states(labels: Iterable[str], wanted: str) -> list[str]:
    """The state of that name, or else a swarm's states with agents on the node of that name."""
    known, node = list(labels), re.compile(rf"(^|, ){re.escape(quote(wanted))}: \d")
    return [wanted] if wanted in known else [label for label in known if node.search(label)]
