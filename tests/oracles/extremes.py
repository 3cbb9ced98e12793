"""The oracle's games with payoffs of extreme sizes."""

from oracles import observer as oracle


def rescaled(plain, change):
    """The game with every reward and payoff changed."""
    moves = [
        {s: {a: (o, change(r), to) for a, (o, r, to) in row.items()} for s, row in stage.items()}
        for stage in plain.moves
    ]
    payoffs = [
        {s: {g: change(v) for g, v in row.items()} for s, row in stage.items()}
        for stage in plain.payoffs
    ]
    return oracle.Plain(plain.prior, moves, payoffs)


def with_closed_options(plain, cost):
    """The same value: most moves and guesses are new, and ruin whoever takes them."""
    plain = rescaled(plain, lambda x: x)
    for moves, payoffs in zip(plain.moves, plain.payoffs, strict=True):
        for state, options in moves.items():
            options |= {f"x{i}": (f"x{i}", -cost, options["a0"][2]) for i in range(3)}
            payoffs[state] |= {f"x{i}": cost for i in range(6)}
    return plain
