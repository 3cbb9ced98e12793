"""Built-in games with parameters."""

import inspect
import itertools
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import numpy as np
import pydantic
from pydantic import Field

from feint.experiments.examples.concealment import cyber, pursuit
from feint.solver.core.errors import InputError, suggest
from feint.solver.core.fields import Count, Number, Probability, Schema
from feint.solver.core.game import Game
from feint.solver.core.places import Place
from feint.solver.families import load, with_overrides
from feint.solver.observer.model import MOST_STAGES
from feint.solver.observer.swarm.game import swarm_game

Horizon = Annotated[Count, Field(ge=1, le=MOST_STAGES)]
Width = Annotated[Count, Field(ge=1, le=30)]


def ridge(agents: Count = 3, horizon: Horizon = 8) -> Game:
    """Scouts cross from a camp to an outpost: by road in plain view, or at a cost under cover."""
    edges = [
        {"from": "camp", "to": "road", "hide": 0},
        {"from": "camp", "to": "forest", "cost": 0.1},
        {"from": "road", "to": "bridge", "hide": 0},
        {"from": "forest", "to": "bridge"},
        {"from": "forest", "to": "ridge", "cost": 0.3},
        {"from": "ridge", "to": "outpost", "cost": 0.2},
        {"from": "bridge", "to": "outpost", "hide": 0},
        {"from": "road", "to": "road", "hide": 0},
        {"from": "bridge", "to": "bridge", "hide": 0},
        {"from": "forest", "to": "forest", "cost": 0.25},
        {"from": "ridge", "to": "ridge", "cost": 0.5},
    ]
    return swarm_game(
        name="ridge",
        agents=agents,
        edges=edges,
        weights={"camp": 0.5, "ridge": 2},
        horizon=horizon,
        start="camp",
        goal="outpost",
    )


def line(agents: Count = 5, horizon: Horizon = 4, hide: Count = 1) -> Game:
    """The swarm paper's experiment: one path, and only the choice of whether to hide an agent."""
    edges = [(f"L{t}N0", f"L{t + 1}N0") for t in range(horizon)]
    return swarm_game(name="line", agents=agents, hide=hide, edges=edges)


def mesh(
    agents: Count = 3,
    horizon: Horizon = 4,
    lanes: Width = 2,
    hide: Count = 1,
    loss: Probability = 0.0,
) -> Game:
    """One source, then parallel lanes between which agents can change at every step."""
    edges = [
        {"from": f"L{t}N{a}", "to": f"L{t + 1}N{b}", "loss": loss}
        for t in range(horizon)
        for a, b in itertools.product(range(lanes if t else 1), range(lanes))
    ]
    return swarm_game(name="mesh", agents=agents, hide=hide, edges=edges)


def terrain(
    agents: Count = 3,
    horizon: Horizon = 10,
    width: Width = 3,
    seed: Count = 0,
    hide: Count = 1,
    loss: Probability = 0.0,
) -> Game:
    """Random layers with weighted nodes, where about a quarter of the edges give no cover."""
    rng = np.random.default_rng(seed)
    sizes = [1, *rng.integers(max(width - 1, 1), width + 1, horizon).tolist()]
    edges = []
    for t, (here, ahead) in enumerate(itertools.pairwise(sizes)):
        linked = rng.random((here, ahead)) < 0.35
        linked[np.arange(here), rng.integers(ahead, size=here)] = True
        for b in np.flatnonzero(~linked.any(axis=0)):
            linked[rng.integers(here), b] = True
        for a, b in zip(*np.nonzero(linked), strict=True):
            cover = 0 if rng.random() < 0.25 else hide
            edges.append({"from": f"L{t}N{a}", "to": f"L{t + 1}N{b}", "hide": cover, "loss": loss})
    weights = {
        f"L{t}N{x}": int(rng.choice([1, 1, 2, 3]))
        for t, size in enumerate(sizes)
        for x in range(size)
    }
    return swarm_game(name="terrain", agents=agents, hide=hide, edges=edges, weights=weights)


def grid(
    agents: Count = 100,
    side: Annotated[Count, Field(ge=2, le=100)] = 8,
    slack: Count = 4,
    hide: Count = 1,
    exposed: Probability = 0.3,
    cost: Number = 0.0,
    seed: Count = 0,
) -> Game:
    """A large swarm crosses a town from corner to corner, with `slack` stages to spare."""
    rng, corners = np.random.default_rng(seed), list(itertools.product(range(side), repeat=2))
    edges = [
        {
            "from": f"r{r}c{c}",
            "to": f"r{r + dr}c{c + dc}",
            "hide": hide * (rng.random() >= exposed),
            "cost": cost,
        }
        for r, c in corners
        for dr, dc in ((0, 1), (1, 0), (0, -1), (-1, 0))
        if 0 <= r + dr < side and 0 <= c + dc < side
    ]
    return swarm_game(
        name="grid",
        agents=agents,
        hide=hide,
        edges=edges,
        horizon=2 * (side - 1) + slack,
        start="r0c0",
        goal=f"r{side - 1}c{side - 1}",
        prior={"r0c0": "all"},
        positions=[(f"r{r}c{c}", c, -r) for r, c in corners],
    )


EXAMPLES: dict[str, Callable[..., Game]] = {
    build.__name__: build for build in (ridge, line, mesh, terrain, grid, cyber, pursuit)
}


def defaults(name: str) -> dict[str, Any]:
    """An example's parameters, with their defaults."""
    return {key: p.default for key, p in inspect.signature(EXAMPLES[name]).parameters.items()}


def example(name: str, /, **parameters: Any) -> Game:
    """A built-in game. `feint examples` lists them with their parameters."""
    if name not in EXAMPLES:
        raise InputError(f"there is no example {name!r}; {suggest(name, EXAMPLES)}")
    hints = get_type_hints(EXAMPLES[name], include_extras=True)
    fields: dict[str, Any] = {key: (hints[key], value) for key, value in defaults(name).items()}
    schema = pydantic.create_model(name, __base__=Schema, **fields)
    game = EXAMPLES[name](**dict(schema.read(parameters, Place(f"example:{name}"))))
    return with_overrides(game, parameters)


def named_game(name: str, values: dict[str, Any]) -> Game:
    """The game in a file, or `example:NAME`, with some keys or parameters replaced."""
    if name.startswith("example:"):
        return example(name.removeprefix("example:"), **values)
    return load(name, **values)
