"""Which guesses are worth keeping when only some states are possible."""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined, kernel
from feint.solver.observer.model import Stage

_AT_ONCE = 8  # states compared between tests for an early exit, since each test is a costly branch
_DOMINATED, _NEITHER, _DOMINATES = 0, 1, 2  # a guess that only equals a rival counts as dominated


def undominated(stage: Stage, possible: Ragged) -> Ragged:
    """For each set of states, the guesses that no other guess equals or beats on all of them."""
    return Ragged(*_undominated(stage.payoff, stage.sole_best, possible.start, possible.items))


@inlined
def _compare(payoff: Floats, states: Ints, guess: int, rival: int) -> int:
    """How a guess stands to a rival on these states."""
    better = worse = False
    for first in range(0, len(states), _AT_ONCE):
        for k in range(first, min(first + _AT_ONCE, len(states))):
            s = np.uint64(states[np.uint64(k)])
            better |= payoff[s, np.uint64(guess)] < payoff[s, np.uint64(rival)]
            worse |= payoff[s, np.uint64(guess)] > payoff[s, np.uint64(rival)]
        if better & worse:
            return _NEITHER
    return _DOMINATES if better else _DOMINATED


@kernel
def _undominated(payoff: Floats, sole: Ints, start: Ints, states: Ints) -> tuple[Ints, Ints]:
    """Each guess in turn is compared with the `rivals`: the earlier ones that are undominated."""
    guesses = payoff.shape[1]
    first, found = np.zeros(len(start), np.int64), np.empty(guesses, np.int64)
    rivals = np.empty(guesses, np.int64)
    kept_in = np.full(guesses, -1)  # [guess] equals i while it is a rival in set i
    for i in range(len(start) - 1):
        possible, sure = states[start[i] : start[i + 1]], 0
        for s in possible:  # the only best guess in a state needs no comparing
            if sole[s] >= 0 and kept_in[sole[s]] != i:
                kept_in[sole[s]], rivals[sure] = i, sole[s]
                sure += 1
        if first[i] + guesses > len(found):
            found = np.concatenate((found, found))
        if sure == len(possible) == 1:
            found[first[i]], first[i + 1] = rivals[0], first[i] + 1
            continue
        end, winner = sure, -1
        for guess in range(guesses):
            if kept_in[guess] == i:
                continue
            # Like guesses are listed together, so the last one to beat another often does again.
            if winner >= 0 and _compare(payoff, possible, guess, winner) == _DOMINATED:
                continue
            kept, beaten = 0, False
            for j in range(end):
                verdict = _compare(payoff, possible, guess, rivals[j])
                if verdict == _DOMINATED:  # then it dominated no rival, as none dominates another
                    beaten, winner = True, rivals[j]
                    break
                kept_in[rivals[j]] = i if verdict == _NEITHER else -1
                rivals[kept] = rivals[j]
                kept += verdict == _NEITHER
            if not beaten:
                rivals[kept], kept_in[guess] = guess, i
                end = kept + 1
        first[i + 1] = first[i]
        for guess in range(guesses):
            found[first[i + 1]] = guess
            first[i + 1] += kept_in[guess] == i
    return first, found[: first[-1]].copy()
