"""A worker that holds one slice of the game, and the certificate that every method ends in.

For any swarm policy, the observer's exact best response gives a lower bound on the value. For any
observer policy, the swarm's exact best response gives an upper bound. Both are computed in float64.
Each shard returns its own terms of a sum, and the driver adds them up.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.gpus import gpus
from feint.solver.core.hosts import Exchange
from feint.solver.observer.sequence_form.devices import Cpu, Device, Pass
from feint.solver.observer.sequence_form.kernels import (
    ADD,
    BACKWARD,
    CLEAR,
    EVALUATE,
    FORWARD,
    OBSERVER,
    Response,
)
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.slices import build_slice

EMPTY = np.zeros(0)
Axis = Literal["decision", "choice", "infoset"]  # what an array has one entry for


class Swap(NamedTuple):
    """The exchange after a block: of reach on the way forward, and of values on the way back."""

    block: int
    forward: bool


Script = Sequence[Pass | Swap]


class Profile(NamedTuple):
    """An array for each player: over decisions, and over choices."""

    swarm: Floats
    observer: Floats


class Shard:
    """Methods put their candidate in `average`; `best` holds the policies of the best bounds.

    Its arrays are on its `device`, which alone may read or write them unless that is the CPU.
    """

    def __init__(
        self,
        rank: int,
        shards: int,
        graph: MemoryGraph,
        partition: Partition,
        prior: Floats,
        on_gpu: bool = False,
        threads: int = 1,
    ) -> None:
        self.graph, self.slice = graph, build_slice(graph, partition, rank)
        self.prior = prior if rank == 0 else EMPTY  # of the first entries, which shard 0 owns
        if on_gpu:
            gpus()  # on a cluster, only the worker can tell whether it has all that is needed
            from feint.solver.observer.sequence_form.gpu import Gpu

            self.device: Device = Gpu(self.slice, self.prior)
        else:
            self.device = Cpu(self.slice, self.prior, threads)
        self.average, self.best = self.new_profile(), self.new_profile()
        self.infosets = len(self.slice.observer.support)
        self.forward: list[Pass | Swap] = [Pass(CLEAR, 0, self.slice.entries)]
        self.backward: list[Pass | Swap] = []
        for i, block in enumerate(self.slice.blocks):
            self.forward += [Pass(FORWARD, *block.stages), *[Swap(i, True)] * bool(block.ghosts)]
            self.backward += [Pass(BACKWARD, *block.stages), *[Swap(i, False)] * bool(block.ghosts)]
        self.backward.reverse()
        self.read_out = -1, EMPTY  # see `policies._first_choices`
        self.prepare()

    def prepare(self) -> None:
        """Allocate what a method needs besides."""

    @property
    def reach(self) -> Floats:
        return self.device.work.reach

    @property
    def value(self) -> Floats:
        return self.device.work.value

    def new_profile(self, fill: float = 0, kind: type = np.float64) -> Profile:
        end = self.slice.stages[-1]
        return Profile(
            swarm=self.device.full(end.first_decision, fill, kind),
            observer=self.device.full(end.first_choice, fill, kind),
        )

    def follow(self, script: Script, run: Callable[..., Any], *args: Any) -> Exchange[list[Any]]:
        """Call `run(passes, *args)` for all that lies between two exchanges, and make those."""
        results = []
        for kind, parts in groupby(script, type):
            if kind is Pass:
                results.append(run(tuple(parts), *args))
                continue
            for swap in parts:
                yield from self.swap(*swap)
        return results

    def swap(self, block: int, forward: bool) -> Exchange[None]:
        ghosts, owned = self.slice.blocks[block].ghosts, self.slice.blocks[block].owned
        vector, out, back = (self.reach, ghosts, owned) if forward else (self.value, owned, ghosts)
        inbox = yield [self.device.take(vector, entries) for entries in out]
        for entries, arriving in zip(back, inbox, strict=True):
            self.device.scatter(vector, entries, arriving, float(forward))

    def respond(
        self, script: Script, policy: Floats, output: Floats | None = None, **how: float
    ) -> Exchange[float]:
        """Follow a script under a float64 policy, and return its terms of a lower bound."""
        told = Response(output is not None, **how)
        output = policy if output is None else output  # which is then not written
        terms = yield from self.follow(script, self.device.respond, policy, output, told)
        return float(sum(terms))

    def forward_pass(
        self, policy: Floats, rounded: bool = False, weight: float = 0.0
    ) -> Exchange[float]:
        """Fill `reach` under a swarm policy, and return its expected rewards.

        `weight` times its occupancy measure is added to the swarm's average.
        """
        average = self.average.swarm if weight else None
        return self.respond(self.forward, policy, average, rounder=float(rounded), weight=weight)

    def lower(
        self, policy: Floats, response: Floats | None = None, rounded: bool = False
    ) -> Exchange[float]:
        """What a swarm policy earns against the observer's best response."""
        script = [*self.forward, Pass(OBSERVER, 0, self.infosets)]
        return self.respond(script, policy, response, rounder=float(rounded))

    def upper(self, policy: Floats, response: Floats | None = None) -> Exchange[float]:
        """What the swarm's best response earns against an observer policy."""
        script = [Pass(EVALUATE, 0, self.infosets), *self.backward]
        yield from self.respond(script, policy, response)
        return float(self.prior @ self.device.read(self.value, 0, len(self.prior)))

    def certify(self, best: bool = False) -> Exchange[tuple[float, float]]:
        """The bounds that the average policies prove, or else the best ones."""
        policies = self.best if best else self.average
        lower = yield from self.lower(policies.swarm)
        return lower, (yield from self.upper(policies.observer))

    def add(self, policy: Floats, to: Floats, keep: float) -> None:
        """Add a policy to `keep` times another."""
        self.device.respond((Pass(ADD, 0, len(policy)),), policy, to, Response(weight=keep))

    def keep(self, swarm: bool, observer: bool) -> None:
        """Make these players' averages their best policies."""
        for wanted, best, average in zip((swarm, observer), self.best, self.average, strict=True):
            if wanted:
                self.add(average, best, keep=0.0)

    def state(self) -> dict[str, tuple[Axis, Floats]]:
        """The arrays that a checkpoint holds. Stored runs use these keys, so they never change."""
        return {
            "swarm.average": ("decision", self.average.swarm),
            "swarm.best": ("decision", self.best.swarm),
            "observer.average": ("choice", self.average.observer),
            "observer.best": ("choice", self.best.observer),
        }

    def release(self) -> None:
        """Free what only further iterations would need, and go on from `best` on the CPU."""
        self.average = Profile(swarm=EMPTY, observer=EMPTY)
        if not isinstance(self.device, Cpu):
            self.best = Profile(*(self.device.read(side, 0, len(side)) for side in self.best))
            self.device = Cpu(self.slice, self.prior)
