"""Which shard owns each memory, and after which stages the shards must exchange vectors.

A memory's owner is chosen by its newest observations. For as long as those are remembered, all its
descendants have the same owner, so the stages until then form a *block* that needs no exchange.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, largest_first
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph

_UNEVEN = 1.05  # the heaviest shard's load over the mean, that is good enough
_SLIGHT = 0.002  # the first stages stay on one shard until they hold this share of the work


class Partition(NamedTuple):
    shards: int
    owner: Sequence[Ints]  # [stage 0..H+1][memory]
    cut: Sequence[bool]  # [stage] whether an exchange follows it


def partition(graph: MemoryGraph, shards: int) -> Partition:
    """Share out the memories by their decisions."""
    layers = graph.layers
    owner: list[Ints] = [np.zeros(graph.memories(t), np.uint16) for t in range(len(layers) + 1)]
    cut = [False] * len(layers)
    if shards == 1:
        return Partition(shards=shards, owner=owner, cut=cut)
    work = [layer.decisions.astype(float) for layer in layers]
    done = np.cumsum([stage.sum() for stage in work])
    t = max(1, int(np.searchsorted(done, _SLIGHT * done[-1])))
    while t < len(layers):
        end, owner[t] = _block(graph, work, t, shards)
        cut[t - 1] = bool(owner[t - 1].any() or owner[t].any())
        for stage in range(t + 1, end):
            owner[stage] = owner[stage - 1][graph.parents[stage - 1]]
        t = end
    if graph.memory_names:  # the memories after the last stage have only information sets
        owner[-1], cut[-1] = np.arange(len(owner[-1])) % shards, True
    return Partition(shards=shards, owner=[shard.astype(np.uint16) for shard in owner], cut=cut)


def _block(graph: MemoryGraph, work: list[Floats], t: int, shards: int) -> tuple[int, Ints]:
    """The end of the longest balanced block that starts at stage t, and the owners there.

    Each older observation in the key splits the work more finely, and is forgotten a stage sooner.
    """
    memory = np.arange(len(work[t]))
    key: Ints = np.zeros(len(memory), np.int64)
    for used, observation in enumerate(graph.recall(t, memory), start=1):
        key = np.unique(key * (observation.max() + 1) + observation, return_inverse=True)[1]
        end = min(t + graph.span - used + 1, len(work))
        if graph.span == len(work) - 1:  # nothing is ever forgotten
            end = len(work)
        load, inherited = np.bincount(key, work[t]), key
        for stage in range(t + 1, end):
            inherited = inherited[graph.parents[stage - 1]]
            load += np.bincount(inherited, work[stage], len(load))
        shard = largest_first(load, shards)
        if np.bincount(shard, load).max() <= _UNEVEN * load.sum() / shards:
            return end, shard[key]
    return t + 1, largest_first(work[t], shards)
