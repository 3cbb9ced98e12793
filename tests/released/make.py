"""Write the stored runs of one release: `python make.py format-N`, with that release installed.

A folder that this has written is never written again. It stands for what users have on disk.
"""

import os
import sys
from pathlib import Path

import feint

EDGES = [
    {"from": "camp", "to": "road", "hide": 0},
    {"from": "camp", "to": "forest", "cost": 0.1},
    {"from": "road", "to": "outpost", "hide": 0},
    {"from": "forest", "to": "outpost"},
]
VISITS = [
    {"run": run, "step": 0, "state": "gate", "player": action, "opponent": "doze"}
    for run, action in enumerate(["short", "short", "long", "short"])
]
COURIER = {
    "initial": "gate",
    "winning": ["town"],
    "transitions": [
        {"from": "gate", "player": "short", "opponent": "doze", "to": "town"},
        {"from": "gate", "player": "short", "opponent": "guard", "to": "caught"},
        {"from": "gate", "player": "long", "to": "town"},
    ],
}


def observer_runs():
    swarm = feint.swarm_game(
        name="crossing",
        agents=2,
        edges=EDGES,
        horizon=4,
        start="camp",
        goal="outpost",
        positions=[{"node": "camp", "x": 0, "y": 0}, {"node": "outpost", "x": 2, "y": 0}],
    )
    mesh = feint.example("mesh", agents=2, horizon=3)
    coin = feint.observer_game_from_arrays(
        horizon=2,
        prior=[0.4, 0.6],
        transition=[[[1, 0], [0.2, 0.8]], [[0, 1], [1, 0]]],
        shows=[[0, 1], [0, 0]],
        payoff=[[0, 1], [2, 0]],
        labels={"states": ["heads", "tails"], "moves": ["keep", "flip"]},
    )
    peak = feint.Memory("peak", 0, lambda t, z, o: max(z, sum(o.values())))
    for method in ("regret", "lp", "belief", "fictitious-play"):
        feint.solve(swarm, method=method, gap=1e-2, out=method)
    for method in ("regret", "belief", "fictitious-play"):
        feint.solve(mesh, method=method, max_iterations=2, out=f"{method}-stopped")
    feint.solve(mesh, method="lp", time_limit=0, out="lp-stopped")
    feint.solve(mesh, window=1, out="window")
    feint.solve(mesh, window=2, max_iterations=3, out="window-stopped")
    feint.solve(mesh, memory=peak, out="memory")
    feint.solve(mesh, memory=peak, max_iterations=3, out="memory-stopped")
    feint.solve(coin, out="table")
    feint.solve(coin, method="belief").save("saved")
    feint.sweep("example:line", window=[1, 2], vary={"agents": [2], "horizon": [2]}, out="sweep")


def concealment_runs():
    cyber = feint.solve(feint.example("cyber"), out="concealment")
    feint.solve(feint.example("cyber", alpha=2), out="concealment-alpha")
    feint.solve(feint.example("cyber"), max_iterations=1, out="concealment-stopped")
    feint.solve(feint.concealment_game(average={"log": VISITS}, **COURIER), out="concealment-log")
    cornered = feint.concealment_game(average={"gate": {"short": 1}}, **COURIER)
    feint.solve(cornered, out="concealment-infeasible")
    feint.learn(cyber, opponent="uniform", runs=300, samples=20).save("learned")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    os.chdir(folder)
    observer_runs()
    concealment_runs()
    for lock in Path().rglob(".lock"):
        lock.unlink()
