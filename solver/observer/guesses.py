"""Which guesses are worth keeping when only some states are possible."""

import numpy as np

from feint.solver.arrays import Floats, Ints, Ragged, inlined, kernel


def undominated(payoff: Floats, possible: Ragged) -> Ragged:
    """For each set of states, the guesses that no other guess equals or beats on all of them."""
    return Ragged(*_undominated(payoff, possible.start, possible.items))


@inlined
def _compare(payoff: Floats, states: Ints, guess: int, rival: int) -> int:
    """0 if the guess is nowhere better than its rival, 2 if nowhere worse, and else 1."""
    better = worse = False
    for s in states:
        better |= payoff[s, guess] < payoff[s, rival]
        worse |= payoff[s, guess] > payoff[s, rival]
        if better and worse:
            return 1
    return 2 * better


@kernel
def _undominated(payoff: Floats, start: Ints, states: Ints) -> tuple[Ints, Ints]:
    guesses = payoff.shape[1]
    first = np.zeros(len(start), np.int64)
    found = np.empty(guesses, np.int64)
    for i in range(len(start) - 1):
        base = end = first[i]
        if base + guesses > len(found):
            found = np.concatenate((found, found))
        possible, winner = states[start[i] : start[i + 1]], 0
        for guess in range(guesses):
            # Like guesses are listed together, so the last one to beat another often does again.
            if guess and _compare(payoff, possible, guess, winner) <= 0:
                continue
            kept, beaten = base, False
            for j in range(base, end):
                verdict = _compare(payoff, possible, guess, found[j])
                if verdict <= 0:  # then it has displaced none: those kept do not beat each other
                    beaten, winner = True, found[j]
                    break
                found[kept] = found[j]
                kept += verdict == 1
            if not beaten:
                found[kept] = guess
                end = kept + 1
        first[i + 1] = end
    return first, found[: first[-1]].copy()
