"""The bounds that controllers prove, on hand-made nodes and on each side's tables alone."""

import numpy as np
import pytest

import feint
from feint.solver.core.arrays import Ragged
from feint.solver.observer.controllers.distributions import ONLY, Distributions
from feint.solver.observer.controllers.nodes import (
    LowerValues,
    StageArrays,
    SwarmNodes,
    lower_values,
)
from feint.solver.observer.controllers.verify import (
    verify_observer_controller,
    verify_swarm_controller,
)


def row(items, weights):
    return Distributions.over(Ragged.single(np.array(items)), np.array(weights, float))


def value_of(transitions, next_state, next_beliefs):
    """A node whose one move leads to two states alike. Next nodes earn 1, and plays 0 to 4."""
    stage = StageArrays(
        state=ONLY,
        shows=ONLY,
        reward=np.zeros(1),
        successors=row([0, 1], [0.5, 0.5]),
        payoff=np.zeros((1, 1)),
        observations=1,
    )
    sure, ones = Distributions.pure(ONLY), np.ones(next_beliefs.rows)
    node = SwarmNodes(
        beliefs=sure, moves=sure, transitions=transitions, next_state=np.array(next_state)
    )
    ahead = LowerValues(value=ones, least=0 * ones, most=4 * ones)
    return lower_values(stage, node, next_beliefs, ahead, 2).value[0]


def test_a_transition_to_a_node_that_lacks_the_state_proves_nothing():
    corners = Distributions.pure(np.array([0, 1]))
    assert value_of(row([0, 1], [1, 1]), [0, 1], corners) == 1
    assert value_of(row([0, 0, 1], [1, 0.5, 0.5]), [0, 1, 1], corners) == -np.inf


def test_mass_out_of_proportion_is_charged_the_range_of_what_follows():
    value = value_of(row([0, 0], [1, 1]), [0, 1], row([0, 1], [0.6, 0.4]))
    assert value == pytest.approx(1 - 0.1 * 4)


def test_each_side_is_verified_from_its_own_tables():
    game = feint.example("mesh")
    solution = feint.solve(game, method="belief", max_iterations=1)
    observer = {name: solution.tables[name] for name in solution.tables if "observer" in name}
    swarm = {name: solution.tables[name] for name in solution.tables if name not in observer}
    assert solution.lower < solution.upper - 0.01
    assert verify_swarm_controller(game.model, swarm) == pytest.approx(solution.lower, rel=1e-12)
    assert verify_observer_controller(game.model, observer) == pytest.approx(
        solution.upper, rel=1e-12
    )
