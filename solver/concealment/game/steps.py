"""Where a log's steps can lead, and in which order tied ones are possible."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.model import MarkovGame
from feint.solver.core.arrays import Flags, Ints

_MOST_TRIED = 10_000  # partial orders of one run, before it is left as it stands


class Steps:
    """Each row's state, action and reply. Rows that agree in all three are of one *kind*."""

    def __init__(self, model: MarkovGame, state: Ints, action: Ints, reply: Ints) -> None:
        only = (action >= 0) & (model.opponent.sizes[state] == 1)
        reply = np.where(only, model.opponent.start[state], np.where(action < 0, -1, reply))
        self.model, self.state, self.action, self.reply = model, state, action, reply
        pair = action * (len(model.opponent.state) + 1) + reply + 1
        keys = np.where(action < 0, -1 - state, pair)
        _, first, self.kind = np.unique(keys, return_index=True, return_inverse=True)
        self.kind_state, action, reply = state[first], action[first], reply[first]
        # A kind with no reply may have met any.
        blank, told = np.flatnonzero((action >= 0) & (reply < 0)), np.flatnonzero(reply >= 0)
        replies, which = model.opponent.options.positions(self.kind_state[blank])
        kinds = np.append(told, blank[which])
        draws = model.cell_draw[model.cell(action[kinds], np.append(reply[told], replies))]
        shape = len(first), model.draws.shape[0]
        self._draws = sparse.csr_array((np.ones(len(kinds)), (kinds, draws)), shape=shape)
        goes_on = self._draws @ (model.draws @ (~model.over * 1.0)) > 0
        self.ends: Flags = (model.over[self.kind_state] | ((action >= 0) & ~goes_on))[self.kind]
        self.next_states = cache(self._next_states)

    def lead_to(self, ahead: Ints) -> Flags:
        """Whether each row can lead to this state. Where the game is over, it stays."""
        possible = self.model.over[self.state] & (ahead == self.state)
        pairs = self._draws[self.kind].tocoo()
        if pairs.nnz:
            possible[pairs.row[self.model.draws[pairs.col, ahead[pairs.row]] > 0]] = True
        return np.asarray(possible)

    def ways(self, kinds: Ints) -> tuple[Ints, sparse.csr_array]:
        """Each distribution of next states that these sorted kinds can have, and its kind.

        A kind with no action stays at its state.
        """
        draws = self._draws[kinds].tocoo()
        idle = np.setdiff1d(kinds, kinds[draws.row])
        stays = sparse.eye_array(len(self.model.states), format="csr")[self.kind_state[idle]]
        ways = sparse.vstack([self.model.draws[draws.col], stays], format="csr")
        order = np.argsort(owner := np.append(kinds[draws.row], idle), kind="stable")
        return owner[order], ways[order]

    def _next_states(self, kind: int) -> set[int]:
        if self.model.over[state := int(self.kind_state[kind])]:
            return {state}
        return set(self.model.draws[self._draws[[kind]].indices].indices.tolist())


def with_exits(steps: Steps, order: Ints, last: Ints, exits: Ints) -> tuple[Steps, Ints, Ints]:
    """End each run whose row is at a position `last` of `order` with its action in `exits`.

    It gives the steps with those added, their order, and the row that each comes from.
    """
    rows, count = order[last], len(steps.state)
    added, order, acted = count + np.arange(len(rows)), order.copy(), steps.action[rows] >= 0
    order[last[~acted]] = added[~acted]  # in place of a row that gives only its state
    longer = Steps(
        steps.model,
        np.append(steps.state, steps.model.player.state[exits]),
        np.append(steps.action, exits),
        np.append(steps.reply, np.full_like(rows, -1)),
    )
    order = np.insert(order, last[acted] + 1, added[acted])
    return longer, order, np.append(np.arange(count), rows)


def untie(steps: Steps, order: Ints, run: Ints, tied: Flags, mendable: Flags) -> Ints:
    """Reorder the rows that share a timestamp in the `mendable` runs, if that makes them possible.

    `run` and `tied`, which marks a row with the time of the one before, follow `order`.
    """
    order, states = order.copy(), steps.kind_state.tolist()

    @cache
    def search(groups: tuple[tuple[int, ...], ...]) -> list[int] | None:
        """A depth-first search for an order of each group's kinds, which must make a path."""
        left = [Counter(kinds) for kinds in groups]
        left_at = [counts for counts, kinds in zip(left, groups, strict=True) for _ in kinds]
        path: list[int] = []

        def choices() -> Iterator[int]:
            kinds = [kind for kind, count in left_at[len(path)].items() if count]
            if not path:
                return iter(sorted(kinds, key=lambda kind: states[kind] != steps.model.initial))
            return iter([kind for kind in kinds if states[kind] in steps.next_states(path[-1])])

        stack = [choices()]
        for _ in range(_MOST_TRIED + len(left_at)):
            if (kind := next(stack[-1], None)) is not None:
                left_at[len(path)][kind] -= 1
                path.append(kind)
                if len(path) == len(left_at):
                    return path
                stack.append(choices())
            elif path:
                stack.pop()
                left_at[len(path) - 1][path[-1]] += 1
                path.pop()
            else:
                break
        return None

    starts = np.flatnonzero(np.append(True, np.diff(run) != 0))
    chosen = mendable[run[starts]] & np.logical_or.reduceat(tied, starts)
    for start, end in np.column_stack([starts, np.append(starts[1:], len(run))])[chosen].tolist():
        rows = order[start:end]
        kinds, groups = steps.kind[rows].tolist(), list[list[int]]()
        for kind, same_time in zip(kinds, tied[start:end].tolist(), strict=True):
            groups += [] if same_time else [[]]
            groups[-1].append(kind)
        if path := search(tuple(tuple(sorted(kinds)) for kinds in groups)):
            # The n-th row of a kind in the path is its n-th row in time.
            rows[np.argsort(path, kind="stable")] = rows[np.argsort(kinds, kind="stable")]
    return order
