"""What the family of observer games says of a stored result: whether it holds, and its meaning."""

import math
from collections.abc import Mapping
from typing import Any

from feint.solver.core.errors import TooLargeError, VerificationError
from feint.solver.core.game import Family
from feint.solver.core.loop import Bounds
from feint.solver.core.result import Tables
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.bayes import against_recall
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import window_graph
from feint.solver.observer.sequence_form.policies import OnShards
from feint.solver.observer.sequence_form.size import window_size
from feint.solver.observer.sequence_form.tabulated import Tabulated, tabulated_graph
from feint.solver.observer.sequence_form.verify import verify_explicit
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.tables import MEMORY
from feint.solver.observer.tabular import TabularGame


def verify(game: ObserverGame, result: Mapping[str, Any], tables: Tables) -> Bounds:
    """The bounds that stored policies prove, for the observer that the result names."""
    model = game.model
    try:
        recall = Recall.parse(str(result.get("observer")))
        if recall.memory is not None:
            memory = Tabulated.read(recall.memory, tables[MEMORY], len(model.stages))
            skeleton = tabulated_graph(model, memory, math.inf)[0]
    except (ValueError, KeyError) as error:
        raise VerificationError(f"the stored memory is incomplete: {error}") from None
    if result["method"] == "belief" and not recall.limited:
        from feint.solver.observer.controllers.verify import (
            verify_observer_controller,
            verify_swarm_controller,
        )

        lower = verify_swarm_controller(model, tables)
        return Bounds(lower, verify_observer_controller(model, tables))
    if recall.memory is None:
        window, brancher, ram = recall.window or len(model.stages), Brancher(), Settings().ram
        if (size := window_size(model, window, brancher, enough=ram)).bytes > ram:
            raise TooLargeError(f"verifying {recall} needs over {format_bytes(size.bytes)} of RAM")
        skeleton = window_graph(model, window, brancher)
    bounds, host = verify_explicit(model, skeleton, tables)
    if recall.limited:
        found = against_recall(model, skeleton, OnShards(host, skeleton), result["seed"])
        stated, scale = (
            result.get("against_recall") or {},
            max(map(abs, (*bounds, *found.values()))),
        )
        if not all(abs(stated.get(key, math.nan) - found[key]) <= 1e-7 * scale for key in found):
            raise VerificationError(f"against_recall is {found}, but the run states {stated}")
    return bounds


def meaning(game: ObserverGame, facts: Mapping[str, Any], bounds: Bounds) -> list[str]:
    """What a result says, in sentences that follow from its facts and bounds alone."""
    lines = Recall.parse(facts["observer"]).meaning(bounds, game.outline().stages)
    if len(lines) > 1:
        lines[-1] += (
            " Against such an observer this swarm policy earns about "
            "{mean:.4g} ± {ci95:.2g} (sampled; 95% confidence).".format(**facts["against_recall"])
        )
    return lines


SWARM = Family(SwarmGame, verify, meaning, example="line")
TABULAR = SWARM._replace(read=TabularGame)
