"""What policies, and the tables that sum them up, are called in results."""

from os import PathLike
from types import FunctionType
from typing import Any

from feint.solver.core.loop import Status
from feint.solver.core.result import Result

STORED, UNCONVERGED = "equilibrium", "unconverged"
CAPTIONS = {
    "earnings": "What the swarm's policy is sure to earn, in its two parts.",
    "routes": "The routes that carry the most agents, on average. Agents are alike, so where "
    "routes cross, these are one of several ways to tell the same traffic. Other policies, "
    "with other routes, may do as well.",
    "swarm": "The swarm's moves: the chance of each state, and of each move there. They are "
    "averaged over what the swarm remembers, and leave out the solver's residue; the table "
    "swarm_policy has the policy itself. Other policies may do as well.",
    "observer": "The observer's guesses after each observation, as seen in sampled episodes. They "
    "are averaged over what it remembers; the policy itself is in the run's tables.",
    "player": "The player's policy beside the average player's, the most visited states first. "
    "Other policies may do as well.",
    "opponent": "The opponent's policy, where it has a choice.",
    "values": "Bounds on the value from each state, and its expected visits in a run.",
    "states": "Which states are winning, traps, and in the almost-sure winning set.",
}


def policy_name(run: Result | None, policy: Any, fallback: str = "given") -> str:
    """The user's own word or path. A run's own policy is an equilibrium only if it converged."""
    name = str(policy) if isinstance(policy, str | PathLike) else fallback
    if isinstance(policy, FunctionType) and policy.__name__.isidentifier():
        name = policy.__name__
    return UNCONVERGED if name == STORED and run and run.status != Status.CONVERGED else name
