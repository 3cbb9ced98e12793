"""The swarm game: agents cross a graph while an observer estimates where they are."""

import bisect
import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from feint.solver.core.errors import TooLargeError, listing
from feint.solver.core.fields import sums_to_one, to_title
from feint.solver.core.game import JsonFile
from feint.solver.core.places import Place
from feint.solver.core.units import format_count, plural
from feint.solver.files.graphs import Nodes
from feint.solver.observer.labels import quote
from feint.solver.observer.model import Model, Names, ObserverGame, Outline
from feint.solver.observer.swarm.attributes import ATTRIBUTES
from feint.solver.observer.swarm.captions import Ends, junction_titles, renamed, stretch_titles
from feint.solver.observer.swarm.counts import placements, ways
from feint.solver.observer.swarm.expanded import ExpandedGraph, Prior, expand
from feint.solver.observer.swarm.layers import Edge, Layer, Shape, layer_dag, unroll, watched_by
from feint.solver.observer.swarm.magnitudes import SwarmMagnitudes
from feint.solver.observer.swarm.names import spell_states, stage_names
from feint.solver.observer.swarm.outline import outline_swarm
from feint.solver.observer.swarm.schema import (
    SwarmFile,
    read_network,
    read_positions,
    read_prior,
)
from feint.solver.observer.swarm.sensors import Sensor
from feint.solver.observer.swarm.stages import Built, build_stage

_MOST_LISTED = 1000  # agents
_SLIGHT = 2**24  # bytes of tables, which are built in a moment
_Prior = dict[tuple[int, ...], float]  # agents on each first-layer position -> probability


def swarm_game(*, name: str = "swarm", **keys: Any) -> "SwarmGame":
    """A game from the keys of a `kind: swarm` file. `graph` may be a NetworkX graph."""
    return SwarmGame({"kind": "swarm", **keys}, Place(name), name)


class SwarmGame(ObserverGame):
    """A validated swarm game. Its tables are built when it is first solved."""

    kind = "swarm"

    def __init__(self, data: dict[str, Any], place: Place, name: str) -> None:
        spec = SwarmFile.read(data, place)
        self.name, self.agents = to_title(name), spec.agents
        self.network, self.sites, self._sensors, self._unread = read_network(spec, place)
        nodes, self.captions = self.sites.nodes, dict(self.sites.nodes.captions)
        self.positions = read_positions(spec.positions, nodes, place / "positions")
        self._unrolling: dict[str, Any] = {}
        if spec.horizon is None:
            for key in ("start", "goal", "wait"):
                if getattr(spec, key) is not None:
                    raise (place / key).error("applies only to a graph with a 'horizon'; add one")
            self.layers, self._first = layer_dag(self.network, place)
        else:
            if not spec.start:
                raise place.error("'horizon' needs 'start': the nodes where agents may begin")
            if spec.goal == []:
                raise (place / "goal").error("is empty; list nodes, or leave it out to allow any")
            start = {nodes.find(name, place / "start") for name in spec.start}
            goal = {nodes.find(name, place / "goal") for name in spec.goal or ()}
            goal = goal or set(range(len(nodes.names)))
            wait = spec.wait is not False
            self.layers, self._first = unroll(self.network, spec.horizon, start, goal, wait, place)
            self._unrolling = {"horizon": spec.horizon, "wait": wait}
            self._unrolling["start"] = [nodes.names[x] for x in sorted(start)]
            if spec.goal:
                self._unrolling["goal"] = [nodes.names[x] for x in sorted(goal)]
        self._prior = None if spec.prior is None else self._read_prior(spec.prior, nodes, place)
        shapes = {id(layer): layer.shape for layer in self.layers}.values()
        self.counts_suffice = not any(leg.loss for x in shapes for leg in x.legs)
        if self.agents > _MOST_LISTED:
            self.unlisted = f"moves are listed for at most {_MOST_LISTED:,} agents"

    def _read_prior(self, source: Any, nodes: Nodes, root: Place) -> _Prior:
        place = root / "prior"
        prior: _Prior = defaultdict(float)
        for row, here in read_prior(source, place):
            counts = dict.fromkeys(self._first, 0)
            for name, count in row.at.items():
                if (node := nodes.find(name, here)) in counts:
                    counts[node] += self.agents if count is None else count
                elif count != 0:
                    raise here.error(
                        f"agents cannot begin at {name!r}: it is not a start, or reaches no goal "
                        f"in time; use {listing(nodes.names[x] for x in self._first)}"
                    )
            if (total := sum(counts.values())) > self.agents:
                raise here.error(f"places {total} agents, but 'agents' is {self.agents}; raise it")
            prior[tuple(counts.values())] += row.p
        if not sums_to_one(mass := sum(prior.values())):
            raise place.error(f"its probabilities sum to {mass:.7g}; make that 1")
        return {counts: p for counts, p in prior.items() if p > 0}

    def build(self) -> Model:
        if self.unlisted or self.outline().bytes > psutil.virtual_memory().total:
            reason = self.unlisted or f"a stage has {format_count(self.outline().moves)} of them"
            raise TooLargeError(
                f"{self.name}: this needs every move listed, and {reason}; try it with fewer agents"
            )
        states = self.starts.states.astype(np.int16)
        built: dict[tuple[Shape, bytes], Built] = {}
        named: dict[tuple[Layer, bytes], Names] = {}  # like stages spell their labels once
        stages, names = [], []
        for layer in self.layers:
            if (key := (layer.shape, states.tobytes())) not in built:
                built[key] = build_stage(layer.shape, states, self.agents)
            stages.append(built[key].stage)
            names.append(named.setdefault((layer, key[1]), stage_names(layer, built[key])))
            states = built[key].ahead
        return Model(stages, names, self.starts.probability)

    @property
    def start_count(self) -> int:
        """How many start states the prior has."""
        return ways(len(self._first), self.agents) if self._prior is None else len(self._prior)

    @cached_property
    def starts(self) -> Prior:
        """The prior, listed."""
        if self._prior is not None:
            odds = np.array(list(self._prior.values()))
            return Prior(np.array(list(self._prior), np.int64), odds / odds.sum())
        states = placements(len(self._first), self.agents)
        return Prior(states, np.full(len(states), 1 / len(states)))

    @cached_property
    def expanded(self) -> ExpandedGraph:
        return expand(self.layers, self.starts)

    @property
    def tables_are_slight(self) -> bool:
        return not self.unlisted and self.outline().bytes <= _SLIGHT

    @cached_property
    def magnitudes(self) -> SwarmMagnitudes:
        return SwarmMagnitudes(self.layers, self.agents, self._prior)

    def outline(self) -> Outline:
        return self._outline

    @cached_property
    def _outline(self) -> Outline:
        return self._outline_for(min(self.agents, _MOST_LISTED))

    def _outline_for(self, agents: int) -> Outline:
        totals: range | frozenset[int] = range(agents + 1)
        occupied = frozenset(range(len(self._first)))
        if self._prior is not None:
            totals = frozenset(min(sum(counts), agents) for counts in self._prior)
            occupied = frozenset(x for counts in self._prior for x in occupied if counts[x])
        return outline_swarm([layer.shape for layer in self.layers], agents, totals, occupied)

    def remedy(self, ram: int) -> str:
        fewer = range(1, min(self.agents, _MOST_LISTED + 1))
        most = bisect.bisect(fewer, ram, key=lambda agents: self._outline_for(agents).bytes)
        narrower = "narrow the layers with a 'goal', a shorter 'horizon' or a smaller graph"
        fewer_agents = f"the tables for {plural(most, 'agent')} would fit; or " * bool(most)
        lossless = "; with no losses, any number of agents could be solved"
        return fewer_agents + narrower + ("" if self.counts_suffice else lossless)

    def describe(self) -> list[str]:
        network, positions = self.network, self.layers[0].positions
        sensors = "every edge" if network.sensors is None else plural(len(network.sensors), "edge")
        if self._prior is None:
            prior = (
                f"uniform over all {format_count(self.start_count)} ways to place "
                f"0 to {plural(self.agents, 'agent')} on {listing(map(self.titled, positions), 6)}"
            )
        else:
            states = spell_states(positions, np.array(list(self._prior))).to_pylist()
            parts = map("{{{}}} {:.4g}".format, map(self.titled, states), self._prior.values())
            prior = listing(parts, 6)
        lines = [
            f"swarm game, up to {plural(self.agents, 'agent')}, horizon {len(self.layers) - 1}, "
            f"{plural(len(network.names), 'node')}, {plural(len(network.edges), 'edge')}, "
            f"sensors on {sensors}",
            f"prior: {prior}",
        ]
        if (longest := max((edge.duration for edge in network.edges), default=1)) > 1:
            lines.append(f"edges take up to {longest:,} stages")
        if idle := self.idle_sensors:
            lines.append(f"sensors that watch nothing that agents can use: {listing(idle, 6)}")
        if self._unread:
            lines.append(f"graph attributes that are no part of the game: {listing(self._unread)}")
        return lines

    @cached_property
    def idle_sensors(self) -> list[str]:
        """The sensors on edges that lie on no route from a start to a goal within the horizon."""
        return self.titles([x for x in self._sensors if self.edges_in_play.isdisjoint(x.edges)])

    @cached_property
    def edges_in_play(self) -> set[Ends]:
        """Those that agents can use. Waiting at a node, and its exit, count as a loop."""
        layers = {id(layer): layer for layer in self.layers}.values()
        return {edge[:2] for layer in layers for edge in layer.edges}

    @cached_property
    def junctions(self) -> dict[str, str]:
        """The streets of each node whose name is a bare number, as a label would write them."""
        names = self.network.names
        titles = zip(names, junction_titles(names, self.captions), strict=True)
        return {name: quote(title) for name, title in titles if title != name}

    def titled(self, label: str) -> str:
        """A label for people to read, with such nodes called by their streets."""
        return renamed(label, self.junctions)

    def titles(self, sensors: Sequence[Sensor]) -> list[str]:
        """Each sensor's name or, if it has none, its street and its ends."""
        unnamed = [sensor.edges for sensor in sensors if not sensor.name]
        edges = (edge[:2] for edge in self.network.edges)
        found = iter(stretch_titles(self.network.quoted, self.captions, edges, unnamed))
        return [sensor.name or next(found) for sensor in sensors]

    def with_sensors(self, edges: Iterable[Ends]) -> "SwarmGame":
        """The same game, with these edges observed as well."""
        game, network = copy.copy(self), self.network
        for key in vars(self):
            if isinstance(getattr(SwarmGame, key, None), cached_property):
                delattr(game, key)
        if network.sensors is not None:
            game.network = replace(network, sensors={*network.sensors, *edges})
            distinct = {id(layer): layer for layer in self.layers}
            changed = {key: watched_by(game.network, layer) for key, layer in distinct.items()}
            game.layers = [changed[id(layer)] for layer in self.layers]
        return game

    @cached_property
    def fingerprint(self) -> str:
        """What only figures use is no part of the game."""
        if not self.positions and not self.captions:
            return super().fingerprint
        bare = copy.copy(self)
        bare.positions, bare.captions = {}, {}
        return bare.fingerprint

    def document(self) -> dict[str, Any]:
        network, names = self.network, self.network.names
        usual = Edge(-1, -1, network.hide)
        links = [
            {"source": names[edge.tail], "target": names[edge.head]}
            | {key: v for key in ATTRIBUTES if (v := getattr(edge, key)) != getattr(usual, key)}
            for edge in network.edges
        ]
        graph = {"directed": True, "nodes": [{"id": name} for name in names], "edges": links}
        document = {"kind": self.kind, "agents": self.agents, "graph": JsonFile(graph)}
        document["hide"] = network.hide
        document["weights"] = {x: w for x, w in zip(names, network.weights, strict=True) if w != 1}
        if network.sensors is not None:
            document["sensors"] = [[names[a], names[b]] for a, b in sorted(network.sensors)]
        if self._prior is not None:
            first = [names[x] for x in self._first]
            document["prior"] = [
                {"at": {x: n for x, n in zip(first, counts, strict=True) if n}, "p": p}
                for counts, p in self._prior.items()
            ]
        if self.positions:
            x, y = zip(*self.positions.values(), strict=True)
            placed = [names[node] for node in self.positions]
            document["positions"] = pa.table({"node": placed, "x": x, "y": y})
        if self.captions:
            tails, heads = ([names[x] for x in ends] for ends in zip(*self.captions, strict=True))
            texts = list(self.captions.values())
            document["captions"] = pa.table({"from": tails, "to": heads, "caption": texts})
        return document | self._unrolling
