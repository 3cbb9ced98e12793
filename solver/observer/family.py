"""What the family of observer games says of a stored result: whether it holds, and its meaning."""

from collections.abc import Mapping
from typing import Any

from feint.solver.core.game import Family
from feint.solver.core.loop import Bounds
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.forms import verify as verify
from feint.solver.observer.policies.pair import CUTS_FORM
from feint.solver.observer.recall import Recall
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.tabular import TabularGame


def meaning(game: ObserverGame, facts: Mapping[str, Any], bounds: Bounds) -> list[str]:
    """What a result says, in sentences that follow from its facts and bounds alone."""
    lines = Recall.parse(facts["observer"]).meaning(bounds, game.outline().stages)
    if len(lines) > 1:
        lines[-1] += (
            " Against such an observer this swarm policy earns about "
            "{mean:.4g} ± {ci95:.2g} (sampled; 95% confidence).".format(**facts["against_recall"])
        )
    if facts["forms"]["observer"] == CUTS_FORM and bounds.relative_gap > 1e-4:
        lines.append(
            "The gap is not rounding, but what is left unproven. A better swarm could earn at "
            f"most {Bounds(0, bounds.gap).text(3)[1]} more than this one, and a better observer "
            "could concede at most that much less. Either may already be the best."
        )
    return lines


SWARM = Family(SwarmGame, verify, meaning, example="line")
TABULAR = SWARM._replace(read=TabularGame)
