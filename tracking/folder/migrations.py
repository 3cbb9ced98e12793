"""Results of earlier formats, in today's terms. Their folders are left as they are."""

from dataclasses import replace
from typing import Any

from feint.solver.core.loop import Status
from feint.solver.core.result import Result
from feint.solver.observer.policies.pair import CONTROLLER_FORM, MEMORY_FORM


def facts_of_format_1(method: str, facts: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named no forms: `belief` stored controllers, and the other methods memories."""
    if "observer" not in facts:  # a concealment game
        return facts
    form = CONTROLLER_FORM if method == "belief" else MEMORY_FORM
    return facts | {"forms": {"swarm": form, "observer": form}}


def from_format_1(result: Result) -> Result:
    """Format 1 called a gap closed under 0.001 × `gap` × the median payoff, however wide it was.

    Such a run's bounds hold, but it has not converged.
    """
    gap = result.settings["gap"]
    if result.status != Status.CONVERGED or result.game.stopping(gap).closed(result.bounds):
        return result
    if result.gap > 1e-3 * gap * 2.0**44 * result.game.widest_margin:  # over any median payoff
        return result
    reason = "an earlier feint took this gap for closed; `feint resume` goes on with it"
    return replace(result, status=Status.STALLED, stalled=reason)
