"""Which guesses are worth keeping when only some states are possible."""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined, kernel
from feint.solver.observer.model import Stage

_AT_ONCE = 8  # states between looks at the verdict, which a processor cannot predict sooner


def undominated(stage: Stage, possible: Ragged) -> Ragged:
    """For each set of states, the guesses that no other guess equals or beats on all of them."""
    return Ragged(*_undominated(stage.payoff, stage.sole_best, possible.start, possible.items))


@inlined
def _compare(payoff: Floats, states: Ints, guess: int, rival: int) -> int:
    """0 if the guess is nowhere better than its rival, 2 if nowhere worse, and else 1."""
    better = worse = False
    for first in range(0, len(states), _AT_ONCE):
        for k in range(first, min(first + _AT_ONCE, len(states))):
            s = np.uint64(states[np.uint64(k)])
            better |= payoff[s, np.uint64(guess)] < payoff[s, np.uint64(rival)]
            worse |= payoff[s, np.uint64(guess)] > payoff[s, np.uint64(rival)]
        if better & worse:
            return 1
    return 2 * better


@kernel
def _undominated(payoff: Floats, sole: Ints, start: Ints, states: Ints) -> tuple[Ints, Ints]:
    guesses = payoff.shape[1]
    first, found = np.zeros(len(start), np.int64), np.empty(guesses, np.int64)
    rivals, keeps = np.empty(guesses, np.int64), np.full(guesses, -1)  # the last set that does
    for i in range(len(start) - 1):
        possible, sure = states[start[i] : start[i + 1]], 0
        for s in possible:  # the only best guess in a state needs no comparing
            if sole[s] >= 0 and keeps[sole[s]] != i:
                keeps[sole[s]], rivals[sure] = i, sole[s]
                sure += 1
        if first[i] + guesses > len(found):
            found = np.concatenate((found, found))
        if sure == len(possible) == 1:
            found[first[i]], first[i + 1] = rivals[0], first[i] + 1
            continue
        end, winner = sure, -1
        for guess in range(guesses):
            # Like guesses are listed together, so the last one to beat another often does again.
            if keeps[guess] == i or (winner >= 0 and not _compare(payoff, possible, guess, winner)):
                continue
            kept, beaten = 0, False
            for j in range(end):
                verdict = _compare(payoff, possible, guess, rivals[j])
                if verdict == 0:  # then it has displaced none: those kept do not beat each other
                    beaten, winner = True, rivals[j]
                    break
                keeps[rivals[j]] = i if verdict == 1 else -1
                rivals[kept] = rivals[j]
                kept += verdict == 1
            if not beaten:
                rivals[kept], keeps[guess] = guess, i
                end = kept + 1
        first[i + 1] = first[i]
        for guess in range(guesses):
            found[first[i + 1]] = guess
            first[i + 1] += keeps[guess] == i
    return first, found[: first[-1]].copy()
