"""Seeded runs of a pair of policies."""

import numpy as np

from feint.solver.concealment.policies.play import Play
from feint.solver.core.arrays import Flags, Floats, Ints, inlined, kernel
from feint.solver.core.errors import TooLargeError

MOST_STEPS = 10**10  # that one call may be expected to take
_STEPS_AT_A_TIME = 1_000_000  # between two checks for Ctrl-C
_RUNS_AT_A_TIME = 4096  # so that they stay in the cache
_UNCOUNTED, _UNTRACED = np.zeros(0, np.int64), np.empty((0, 4), np.uint32)

AliasTables = tuple[Ints, ...]  # Walker's, as `_alias_tables` makes them


def require_few_steps(play: Play, runs: int) -> None:
    if runs * max(play.steps, 1) > MOST_STEPS:
        raise TooLargeError(
            f"{runs:,} runs of {play.steps:.4g} steps on average pass the limit of {MOST_STEPS:,} "
            "sampled steps; ask for fewer"
        )


def sample_replies(play: Play, runs: int, rng: np.random.Generator, kept: int) -> tuple[Ints, Ints]:
    """The visits to each state, and each reply's count among the first `kept` of them."""
    require_few_steps(play, runs)
    model, sampler, unscored = play.game.model, _sampler(play), np.zeros(len(play.player))
    visits, replies = np.zeros(len(model.states), np.int64), np.zeros(len(play.opponent), np.int64)
    for done in range(0, runs, _RUNS_AT_A_TIME):
        size = min(_RUNS_AT_A_TIME, runs - done)
        score, end = np.zeros(size), np.full(size, model.initial)
        while _sample(rng, *sampler, unscored, kept, score, end, visits, replies, _UNTRACED):
            pass
    return visits, replies


def score_runs(
    play: Play, state: Ints, score: Floats, evidence: Floats, rng: np.random.Generator
) -> None:
    """Move each run's `state` on to its last, and add its actions' evidence to its `score`."""
    sampler = _sampler(play)
    for done in range(0, len(state), _RUNS_AT_A_TIME):
        runs = score[done : done + _RUNS_AT_A_TIME], state[done : done + _RUNS_AT_A_TIME]
        while _sample(rng, *sampler, evidence, 0, *runs, _UNCOUNTED, _UNCOUNTED, _UNTRACED):
            pass


def trace_runs(play: Play, state: Ints, rng: np.random.Generator) -> Ints:
    """Move each run's `state` on to its last. Returns rows of run, state, action and reply."""
    unscored = np.zeros(len(play.player)), 0, np.zeros(len(state))
    sampler, pieces = _sampler(play), list[Ints]()
    while not pieces or len(pieces[-1]):
        trace = np.empty((_STEPS_AT_A_TIME + len(state), 4), np.uint32)
        pieces.append(
            trace[: _sample(rng, *sampler, *unscored, state, _UNCOUNTED, _UNCOUNTED, trace)]
        )
    return np.concatenate(pieces)


def _sampler(play: Play) -> tuple[Flags, tuple[AliasTables, ...], Ints, Ints, Ints]:
    model = play.game.model
    tables = (
        _alias_tables(model.player.start, play.player),
        _alias_tables(model.opponent.start, play.opponent),
        _alias_tables(model.draws.indptr, model.draws.data),
    )
    return play.closed, tables, model.reply_cells, model.cell_draw, model.draws.indices


def _alias_tables(start: Ints, p: Floats) -> AliasTables:
    """Each row's start; each item's chance of being kept if picked uniformly, and its alias."""
    tables = start.astype(np.uint32), p.astype(np.float64), np.arange(len(p), dtype=np.uint32)
    _fill_aliases(*tables)
    return tables


@kernel
def _fill_aliases(start: Ints, keep: Floats, alias: Ints) -> None:
    """Turn chances into alias tables: each item below its row's mean is filled by one above."""
    small, large = np.empty(len(keep), np.uint32), np.empty(len(keep), np.uint32)
    for row in range(len(start) - 1):
        smalls = larges = 0
        for item in range(start[row], start[row + 1]):
            keep[item] *= start[row + 1] - start[row]
            small[smalls] = large[larges] = item
            smalls, larges = smalls + (keep[item] < 1), larges + (keep[item] >= 1)
        while smalls and larges:
            item, donor = small[smalls - 1], large[larges - 1]
            alias[item] = donor
            keep[donor] -= 1 - keep[item]
            if keep[donor] < 1:
                small[smalls - 1], larges = donor, larges - 1
            else:
                smalls -= 1


@inlined
def _pick(
    tables: AliasTables,
    rows: Ints,
    count: int,
    point: Floats,  # uniform in [0, 1), and used up
    items: Ints,  # filled in for the first `count` rows
) -> None:
    """Sample an item from each row. It has no branches, so the rows' memory reads overlap."""
    start, keep, alias = tables
    for i in range(count):
        first = start[rows[i]]
        point[i] *= start[rows[i] + np.uint32(1)] - first
        items[i] = first + np.uint32(point[i])
    for i in range(count):
        item, moved = items[i], point[i] - np.uint32(point[i]) >= keep[items[i]]
        items[i] = item + moved * (np.int64(alias[item]) - item)


@kernel
def _sample(
    rng: np.random.Generator,
    stop: Flags,  # [state]
    tables: tuple[AliasTables, ...],  # of actions, replies and the entries of draws
    reply_cells: Ints,
    cell_draw: Ints,
    to: Ints,  # [entry]
    evidence: Floats,  # [action]
    kept: int,
    score: Floats,  # [run], added to with its evidence
    end: Ints,  # [run], its state, which moves on
    visits: Ints,  # [state], added to if any are kept
    replies: Ints,  # [reply], added to on the first `kept` visits to its state
    trace: Ints,  # [step, 4], filled in unless it is empty
) -> int:
    """Play runs side by side for a while, and return the steps that they took.

    A run ends when it stops, or its score is infinite.
    """
    (actions, answers, entries), count, steps = tables, len(end), 0
    run, state, action = np.arange(count), np.empty(count, np.uint32), np.empty(count, np.uint32)
    reply, draw, entry = np.empty_like(action), np.empty_like(action), np.empty_like(action)
    first, second, third = np.empty(count), np.empty(count), np.empty(count)
    while count and steps < _STEPS_AT_A_TIME:
        before, count = count, 0
        for i in range(before):
            run[count], state[count] = run[i], end[run[i]]
            count += (not stop[state[count]]) & (abs(score[run[count]]) < np.inf)
        for i in range(count):
            first[i], second[i], third[i] = rng.random(), rng.random(), rng.random()
        _pick(actions, state, count, first, action)
        _pick(answers, state, count, second, reply)
        for i in range(count if kept else 0):
            replies[reply[i]] += visits[state[i]] < kept
            visits[state[i]] += 1
        for i in range(count if len(trace) else 0):
            trace[steps + i, 0], trace[steps + i, 1] = run[i], state[i]
            trace[steps + i, 2], trace[steps + i, 3] = action[i], reply[i]
        for i in range(count):
            score[run[i]] += evidence[action[i]]
            draw[i] = reply_cells[reply[i]] + action[i] - actions[0][state[i]]
        for i in range(count):
            draw[i] = cell_draw[draw[i]]
        _pick(entries, draw, count, third, entry)
        for i in range(count):
            end[run[i]] = to[entry[i]]
        steps += count
    return steps
