"""Labels such as `A: 2, B: 1`, `A->C: 2 (1 hidden)` and `A->C: 1`."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Ints, Ragged, offsets, renumber
from feint.solver.core.errors import VerificationError
from feint.solver.core.texts import join
from feint.solver.observer.labels import Words
from feint.solver.observer.model import Names
from feint.solver.observer.swarm.layers import Layer
from feint.solver.observer.swarm.stages import Built

_PART = r'((?:"(?:[^"\\]|\\.)*"|[^",])+)(?:, |$)'  # of a label; a quoted name may hold commas
_COUNT = re.compile(r"(.+): (\d{1,9})(?: \((\d{1,9}) hidden\))?")
_EMPTY, _NOTHING, _NO_MOVE = "empty", "nothing", "nobody moves"


def stage_names(layer: Layer, built: Built) -> Names:
    """One stage's labels, each spelt when it is wanted."""
    return Names(
        state=Words(len(built.states), partial(_placements, layer, built.states)),
        move=Words(len(built.flow), partial(_moves, layer, built)),
        observation=Words(len(built.shown), partial(_observations, layer, built.shown)),
        guess=Words(len(built.guesses), partial(_placements, layer, built.guesses)),
        sight=partial(_sight, layer, built.shown),
    )


def _placements(layer: Layer, counts: Ints, index: Ints) -> pa.Array:
    return spell_states(layer.positions, counts[index])


def _moves(layer: Layer, built: Built, index: Ints) -> pa.Array:
    return spell_moves(layer, built.flows[built.flow[index]], built.shown[built.stage.shows[index]])


def _observations(layer: Layer, shown: Ints, index: Ints) -> pa.Array:
    return spell_sights(layer, shown[index])


def _sight(layer: Layer, shown: Ints, index: int) -> dict[str, int]:
    return {layer.legs[i]: n for i, n in zip(watched(layer), shown[index].tolist(), strict=True)}


def watched(layer: Layer) -> list[int]:
    return [i for i, leg in enumerate(layer.shape.legs) if leg.watched]


def spell_sights(layer: Layer, shown: Ints) -> pa.Array:
    """The labels of observations, from shown[observation, watched leg]."""
    return _spell([layer.legs[i] for i in watched(layer)], shown, _NOTHING)


def spell_moves(layer: Layer, flows: Ints, shown: Ints) -> pa.Array:
    """The labels of moves, from flows[move, leg] and shown[move, watched leg]."""
    seen = shown
    if shown.shape != flows.shape:
        seen = flows.copy()
        seen[:, watched(layer)] = shown
    return _spell(layer.legs, flows, _NO_MOVE, seen)


def spell_states(positions: Sequence[str], counts: Ints) -> pa.Array:
    """The labels of states, from counts[state, position]."""
    return _spell(positions, counts, _EMPTY)


def read_counts(places: Sequence[str], labels: pa.Array) -> tuple[Ints, Ints]:
    """[label, place] the agents, and how many of them are hidden: the inverse of spelling.

    The places are a layer's positions for states and guesses, and its legs for the rest.
    """
    if any(", " in place for place in places):
        parts = pc.split_pattern(pc.replace_substring_regex(labels, _PART, "\\1\n"), "\n")
    else:
        parts = pc.split_pattern(labels, ", ")
    kinds, index = parts.flatten().dictionary_encode(), {x: i for i, x in enumerate(places)}
    read = np.zeros((len(kinds.dictionary), 3), np.int32)  # each part's place, agents and hidden
    for kind, part in enumerate(kinds.dictionary.to_pylist()):
        if found := _COUNT.fullmatch(part):
            if found[1] not in index:
                raise VerificationError(f"a label names {found[1]!r} at a stage that lacks it")
            read[kind] = index[found[1]], int(found[2]), int(found[3] or 0)
        elif part not in ("", _EMPTY, _NOTHING, _NO_MOVE):
            raise VerificationError(f"a label has {part!r}, which is not of the form 'NAME: 3'")
    place, agents, unseen = read[kinds.indices.to_numpy()].T
    row, named = pc.list_parent_indices(parts).to_numpy(), agents > 0
    counts = np.zeros((2, len(labels), len(places)), np.int32)
    counts[:, row[named], place[named]] = agents[named], unseen[named]
    if np.count_nonzero(counts[0]) < named.sum():
        raise VerificationError("a label names one place twice")
    return counts[0], counts[1]


def _spell(places: Sequence[str], counts: Ints, blank: str, seen: Ints | None = None) -> pa.Array:
    """Each row as a list of its occupied places, or `blank` if it has none."""
    row, place = np.divmod(np.flatnonzero(counts.ravel() != 0), max(len(places), 1))
    count = counts[row, place].astype(np.int64)
    hidden = 0 if seen is None else count - seen[row, place]
    base = int(count.max(initial=0)) + 1
    kinds, part = renumber((hidden * base + count) * len(places) + place)
    amounts, where = np.divmod(kinds, max(len(places), 1))
    parts = [
        f"{places[x]}: {n} ({h} hidden)" if h else f"{places[x]}: {n}"
        for x, h, n in zip(*(a.tolist() for a in (where, *np.divmod(amounts, base))), strict=True)
    ]
    sizes = np.bincount(row, minlength=len(counts))
    start = offsets(np.maximum(sizes, 1))
    picks = np.full(start[-1], len(parts))
    picks[(sizes > 0).repeat(start[1:] - start[:-1])] = part
    return join(pa.array([*parts, blank], pa.string()), Ragged(start, picks), ", ")
