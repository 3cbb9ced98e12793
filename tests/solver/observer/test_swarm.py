"""The swarm builder against reference values, a closed form and a brute-force builder."""

import json
import random

import networkx as nx
import numpy as np
import pytest
from conftest import GAMES, assert_holds
from oracles import observer as oracle
from scipy.optimize import linprog

import feint

EXPECTED = json.loads((GAMES / "expected.json").read_text())


def exact(game, window="full"):
    return feint.solve(game, window=window, method="lp")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "memory"),
    [
        (file, memory)
        for file, values in EXPECTED.items()
        for memory in values
        if "h20" not in file or memory in ("window 1", "window 2")
        if (file, memory) != ("terrain-h10-n3.yaml", "recall")  # too large for a tree
    ],
)
def test_reference_values(file, memory):
    solution = feint.solve(feint.load(GAMES / file), window=memory.partition(" ")[2] or "full")
    low, high = EXPECTED[file][memory]
    assert solution.status == "converged"
    assert solution.lower <= high and low <= solution.upper
    solution.verify()


@pytest.mark.parametrize("window", [1, 3, "full"])
def test_line_has_its_closed_form(window):
    prior = np.array([0.05, 0.3, 0.1, 0.4, 0.15])
    pairs = np.eye(5, 4) + np.eye(5, 4, -1)  # x[s-1] + x[s] <= prior[s]
    per_stage = -linprog(-np.ones(4), A_ub=pairs, b_ub=prior).fun
    game = feint.swarm_game(
        agents=4,
        edges=[(t, t + 1) for t in range(6)],
        prior=[{"at": {0: n}, "p": p} for n, p in enumerate(prior)],
    )
    assert_holds(feint.solve(game, window=window), 7 * per_stage)


@pytest.mark.parametrize("seed", range(8))
def test_sensors_costs_losses_and_parallel_edges(seed):
    rng, hide = random.Random(seed), 1 + seed % 2
    sizes, layers, edges, weights, sensors = [1 + seed % 2, 2, 2], [], [], {}, set()
    for t, size in enumerate(sizes):
        weights |= {f"{t}.{x}": rng.randint(1, 3) for x in range(size)}
        pairs = [(0, 0), (size - 1, 1), (rng.randrange(size), rng.randrange(2))]
        watched = {pair: rng.random() < 0.7 for pair in [*pairs, (0, 0), (1, 0)]}
        if t == 2:
            legs = [(x, 0, hide, 0, 0, watched[x, 0]) for x in range(size)]
            sensors |= {(f"2.{x}", f"2.{x}") for x in range(size) if watched[x, 0]}
        else:
            legs = [
                (
                    *pair,
                    rng.randint(0, 2),
                    rng.choice([0, 0.3]),
                    rng.choice([0, 0.25, 1]),
                    watched[pair],
                )
                for pair in pairs
            ]
            for x, to, *rest, seen in legs:
                ends = f"{t}.{x}", f"{t + 1}.{to}"
                edges.append(
                    dict(zip(("from", "to", "hide", "cost", "loss"), (*ends, *rest), strict=True))
                )
                sensors |= {ends} if seen else set()
        layers.append(([weights[f"{t}.{x}"] for x in range(size)], legs))
    game = feint.swarm_game(
        agents=2, hide=hide, edges=edges, weights=weights, sensors=sorted(sensors)
    )
    plain = oracle.swarm(2, layers)
    assert_holds(exact(game), oracle.value(plain))
    assert_holds(exact(game, 1), oracle.value(plain, oracle.window(1)))


def test_long_edges_and_early_sinks():
    game = feint.swarm_game(
        agents=2,
        edges=[
            ["a", "b"],
            ["b", "c"],
            {"from": "a", "to": "c", "hide": 2, "cost": 0.1, "loss": 0.2},
            {"from": "a", "to": "sink", "hide": 0},
        ],
        weights={"sink": 3, "c": 2},
    )
    layers = [
        ([1], [(0, 0, 1, 0, 0, 1), (0, 1, 2, 0.1, 0.2, 1), (0, 2, 0, 0, 0, 1)]),
        ([1, 1, 3], [(0, 0, 1, 0, 0, 1), (1, 0, 2, 0, 0, 1), (2, 1, 1, 0, 0, 1)]),
        ([2, 3], [(0, 0, 1, 0, 0, 1), (1, 0, 1, 0, 0, 1)]),
    ]
    assert_holds(exact(game), oracle.value(oracle.swarm(2, layers)))


def test_unrolling_prunes_waits_and_runs_both_ways():
    graph = nx.Graph([("b", "a"), ("b", "c", {"hide": 0}), ("a", "dead end")])
    game = feint.swarm_game(
        agents=2, graph=graph, horizon=3, start="a", goal="c", prior={"a": "all"}
    )
    layers = [
        ([1], [(0, 0, 1, 0, 0, 1), (0, 1, 1, 0, 0, 1)]),  # a
        ([1, 1], [(0, 0, 1, 0, 0, 1), (1, 0, 1, 0, 0, 1), (1, 1, 0, 0, 0, 1)]),  # a, b
        ([1, 1], [(0, 0, 0, 0, 0, 1), (1, 0, 1, 0, 0, 1)]),  # b, c
        ([1], [(0, 0, 1, 0, 0, 1)]),  # c
    ]
    assert [layer.positions for layer in game.layers] == [("a",), ("b", "a"), ("b", "c"), ("c",)]
    assert_holds(exact(game), oracle.value(oracle.swarm(2, layers, {(2,): 1})))


def test_a_memory_sees_counts_by_edge_and_can_be_a_window():
    seen = []

    def last_two(t, z, o):
        seen.append(o)
        return (*z, tuple(o.values()))[-2:]

    game = feint.example("mesh", horizon=3)
    assert_holds(feint.solve(game, memory=feint.Memory("two", (), last_two)), 4.5)
    assert {"L0N0->L1N0": 2, "L0N0->L1N1": 0} in seen


@pytest.mark.parametrize("window", [1, 2, 3, "full"])
def test_size_counts_what_is_built(window):
    from feint.solver.core.hosts import ThreadHost
    from feint.solver.core.method import Runtime
    from feint.solver.core.settings import Settings
    from feint.solver.families import make_method

    game, host = feint.example("terrain", horizon=4, seed=2, loss=0.1), ThreadHost(2)
    make_method(game, Settings(window=window, method="regret")).start(Runtime(lambda plan: host))
    built = sum(host.run(lambda shard: len(shard.best.swarm)))
    assert feint.size(game, window=window)["decisions"] == built


def test_games_too_large_are_refused_with_what_would_fit():
    with pytest.raises(feint.TooLargeError, match=r"decisions.*--window 3 would fit"):
        feint.solve(feint.load(GAMES / "terrain-h20-n4.yaml"), window=6, max_ram="500MB")
    with pytest.raises(feint.TooLargeError, match=r"tables for \d+ agents would fit"):
        feint.solve(feint.example("mesh", lanes=6, agents=40), window=1)
    assert feint.size(feint.example("mesh", horizon=300), window="full")["decisions"] > 10**320


def test_limits_on_depth_and_on_layers():
    with pytest.raises(feint.InputError, match="longest path takes 100,001 stages"):
        feint.swarm_game(agents=1, edges=[(x, x + 1) for x in range(100_001)])
    with pytest.raises(feint.InputError, match="limit of 2,000,000 edges"):
        feint.swarm_game(agents=1, graph=nx.path_graph(1600), horizon=1600, start=0)


def test_only_routes_to_the_goal_count_towards_the_limit():
    game = feint.swarm_game(agents=1, graph=nx.path_graph(3000), horizon=3000, start=0, goal=2999)
    assert game.layers[1500].positions == ("1499", "1500")


def test_one_of_a_thing_is_in_the_singular():
    game = feint.swarm_game(agents=1, edges=[("a", "b")], sensors=[("a", "b")])
    assert game.describe()[0].endswith("1 agent, horizon 1, 2 nodes, 1 edge, sensors on 1 edge")
    assert "after 1 iteration of lp" in str(feint.solve(game, method="lp"))
