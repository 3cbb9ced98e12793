"""The sizes of a swarm game's payoffs and rewards, from its graph alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.observer.swarm.layers import Layer, Shape


@dataclass(frozen=True)
class SwarmMagnitudes:
    """`prior` maps the agents on each first position to their probability; None is uniform."""

    layers: Sequence[Layer]
    agents: int
    prior: Mapping[tuple[int, ...], float] | None

    @cached_property
    def _shapes(self) -> Counter[Shape]:
        return Counter(layer.shape for layer in self.layers)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The worst guess puts every agent on one heavy node, while all are on another."""
        gains = losses = 0.0
        for shape, stages in self._shapes.items():
            costs = [0.0, *(leg.cost for leg in shape.legs)]
            gains += stages * (sum(sorted(shape.weights)[-2:]) - min(costs))
            losses += stages * max(costs)
        return self.agents * gains, self.agents * losses

    @cached_property
    def smallest(self) -> float:
        sizes = (
            size
            for shape in self._shapes
            for size in (*shape.weights, *(abs(leg.cost) for leg in shape.legs))
        )
        return min(filter(None, sizes), default=0.0)

    @cached_property
    def unavoidable(self) -> float:
        """A right guess pays nothing, so this is each agent's cheapest way to an exit."""
        legs = {shape: np.array(shape.legs, float) for shape in self._shapes}
        onward = np.zeros(0)  # [position]
        for layer in reversed(self.layers):
            tail, head, _, cost, loss, _ = legs[layer.shape].T
            by_leg = abs(cost) + (1 - loss) * np.append(onward, 0)[head.astype(int)]
            onward = np.full(len(layer.positions), np.inf)
            np.minimum.at(onward, tail.astype(int), by_leg)
        if self.prior is None:  # being absent is as likely as being at any one position
            return float(onward.sum() * self.agents / (len(onward) + 1))
        return float(np.array(list(self.prior.values())) @ np.array(list(self.prior)) @ onward)
