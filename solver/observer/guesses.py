"""Which guesses are worth keeping when only some states are possible."""

import numpy as np

from feint.solver.arrays import Floats, Ints, Ragged, kernel


def undominated(payoff: Floats, possible: Ragged) -> Ragged:
    """For each set of states, the guesses that no other guess equals or beats on all of them."""
    return Ragged(*_undominated(payoff, possible.start, possible.items))


@kernel
def _undominated(payoff: Floats, start: Ints, states: Ints) -> tuple[Ints, Ints]:
    guesses = payoff.shape[1]
    first = np.zeros(len(start), np.int64)
    found = np.empty(guesses, np.int64)
    for i in range(len(start) - 1):
        base = end = first[i]
        if base + guesses > len(found):
            found = np.concatenate((found, found))
        for guess in range(guesses):
            kept, beaten = base, False
            for j in range(base, end):
                rival = found[j]
                better = worse = False
                for k in range(start[i], start[i + 1]):
                    better |= payoff[states[k], guess] < payoff[states[k], rival]
                    worse |= payoff[states[k], guess] > payoff[states[k], rival]
                    if better and worse:
                        break
                if not better:  # then it has displaced none: those kept do not beat each other
                    beaten = True
                    break
                if worse:
                    found[kept] = rival
                    kept += 1
            if not beaten:
                found[kept] = guess
                end = kept + 1
        first[i + 1] = end
    return first, found[: first[-1]].copy()
