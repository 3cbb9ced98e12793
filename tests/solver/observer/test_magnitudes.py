"""A swarm game's magnitudes from its graph, against those of its tables."""

import random
from itertools import product

import pytest

import feint
from feint.solver.core.loop import Bounds


@pytest.mark.parametrize("seed", range(12))
def test_the_graph_gives_what_the_tables_do(seed):
    rng, edges = random.Random(seed), []
    for t, i, j in product(range(3), range(2), range(2)):
        attributes = {"cost": rng.choice([0, 0.25, 3, 1e9]), "loss": rng.choice([0, 0.5])}
        edges.append({"from": f"n{t}.{i}", "to": f"n{t + 1}.{j}", **attributes})
    prior = [{"at": {"n0.0": 2}, "p": 0.25}, {"at": {"n0.1": 1}, "p": 0.75}] if seed % 2 else None
    game = feint.swarm_game(agents=2, edges=edges, prior=prior, weights={"n1.0": 5, "n2.1": 0.5})
    ours, tables = game.magnitudes, game.model
    assert ours.unavoidable == pytest.approx(tables.unavoidable)
    assert ours.smallest == tables.smallest
    assert all(a >= b for a, b in zip(ours.extremes, tables.extremes, strict=True))
    if prior is None:
        assert ours.extremes == pytest.approx(tables.extremes)


def test_the_stopping_rule_builds_no_tables():
    game = feint.swarm_game(agents=2, edges=[{"from": "a", "to": "b", "cost": 1}])
    assert game.stopping(1e-4).closed(Bounds(-1e-12, 1e-12)) == "converged"
    assert 0 < game.rounding <= game.widest_margin < 1e-12
    assert "model" not in vars(game)
