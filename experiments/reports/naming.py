"""What policies are called in results."""

from os import PathLike
from typing import Any

from feint.solver.core.loop import Status
from feint.solver.core.result import Result

STORED, UNCONVERGED = "equilibrium", "unconverged"


def policy_name(run: Result | None, policy: Any, fallback: str = "given") -> str:
    """The user's own word or path. A run's own policy is an equilibrium only if it converged."""
    name = str(policy) if isinstance(policy, str | PathLike) else fallback
    return UNCONVERGED if name == STORED and run and run.status != Status.CONVERGED else name
