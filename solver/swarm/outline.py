"""The size of a swarm game's tables, counted by generating functions before any is built."""

from collections.abc import Sequence

import numpy as np

from feint.solver.arrays import Floats
from feint.solver.observer.model import Outline
from feint.solver.swarm.counts import ways
from feint.solver.swarm.layers import Shape

_CEILING = 1e150  # keeps products of counts finite
_HOPELESS = 10**15  # bytes, beyond which later stages are not looked at
_LARGEST_RANK = 2**62


def outline_swarm(
    shapes: Sequence[Shape], agents: int, totals: range | frozenset[int], occupied: frozenset[int]
) -> Outline:
    """Count as if any of `totals` agents could be anywhere that `occupied` positions lead to."""
    seen: dict[tuple[Shape, range | frozenset[int], frozenset[int]], Outline] = {}
    building = 0
    for shape in shapes:
        if (key := (shape, totals, occupied)) not in seen:
            seen[key] = _outline_layer(shape, agents, list(totals), occupied)
            building = max(building, seen[key].scratch)
            if building > _HOPELESS:
                break
        legs = [leg for leg in shape.legs if leg.tail in occupied]
        occupied = frozenset(leg.head for leg in legs)
        if any(leg.loss for leg in legs):
            totals = range(max(totals) + 1)
    _, states, moves, guesses, *_ = map(max, zip(*seen.values(), strict=True))
    held = sum(layer.bytes - layer.scratch for layer in seen.values())
    return Outline(len(shapes), states, moves, guesses, held + building, building)


def _outline_layer(
    shape: Shape, agents: int, totals: list[int], occupied: frozenset[int]
) -> Outline:
    """One stage's size."""
    sent = np.arange(max(totals) + 1)

    def count(per_leg: list[Floats]) -> int:
        """Σ over flows of the product over legs of per_leg[leg][agents on it]."""
        product = (sent == 0).astype(float)
        for factor in per_leg:
            product = np.minimum(np.convolve(product, factor)[: len(sent)], _CEILING)
            if product[-1] == _CEILING:
                break
        return int(product[totals].sum())

    legs = [leg for leg in shape.legs if leg.tail in occupied]
    hiding = [np.minimum(sent, min(leg.hide, agents) * leg.watched) + 1.0 for leg in legs]
    losing = [sent * (0 < leg.loss < 1) + 1.0 for leg in legs]
    states = count([np.ones(len(sent))] * len(occupied))
    flows, moves = count([np.ones(len(sent))] * len(legs)), count(hiding)
    successors = count([a * b for a, b in zip(hiding, losing, strict=True)])
    guesses = ways(len(shape.weights), agents)
    sightings = ways(sum(leg.watched for leg in shape.legs), agents)
    held = 8 * states * guesses + 2 * len(shape.weights) * guesses + 40 * moves + 16 * successors
    held += 2 * len(shape.legs) * (flows + min(moves, sightings))
    if sightings > _LARGEST_RANK:
        held += sightings
    scratch = 120 * moves + 32 * successors + 80 * count(losing) + 8 * len(shape.legs) * flows
    return Outline(1, states, moves, guesses, held + scratch, scratch)
