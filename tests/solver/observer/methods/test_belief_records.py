import numpy as np
import pytest

from feint.solver.core.arrays import Ragged, offsets
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.methods.belief.records import join_packed, packed
from feint.solver.observer.methods.belief.stage_bounds import Share, best_of_each
from feint.solver.observer.methods.belief.upper import StagePlay


def random_record(rng, rows):
    cells, arriving = offsets(rng.integers(0, 4, rows)), offsets(rng.integers(0, 3, rows))
    play = StagePlay(
        cells=Ragged(cells, rng.integers(-9, 9, cells[-1])),
        arriving=Distributions(
            arriving, rng.integers(0, 9, arriving[-1]), rng.normal(size=arriving[-1])
        ),
        alpha=rng.normal(size=(rows, 3)),
    )
    return Share(number=rng.integers(0, 99, rows), nodes=play)


def as_rows(record):
    cells, arriving, alpha = record.nodes
    weights = Ragged(arriving.start, arriving.weight)
    return [
        (
            number,
            *(each.row(i).tolist() for each in (cells, arriving.support, weights)),
            [*alpha[i]],
        )
        for i, number in enumerate(record.number)
    ]


@pytest.mark.parametrize("rows", [[3], [0, 0], [2, 0, 5], [0, 4, 1, 0]])
def test_packed_records_join_to_all_their_rows_in_order(rows):
    rng = np.random.default_rng(len(rows))
    parts = [random_record(rng, count) for count in rows]
    joined = join_packed([packed(part) for part in parts], like=parts[-1])
    assert as_rows(joined) == [row for part in parts for row in as_rows(part)]
    assert joined.nodes.alpha.shape == (sum(rows), 3)


def test_the_best_of_each_key_is_the_first_with_the_greatest_value():
    rng = np.random.default_rng(0)
    key, value = rng.integers(-20, 20, 500), rng.choice([-np.inf, 0.0, 1.0, 2.0], 500)
    expected = [max(np.flatnonzero(key == k), key=value.__getitem__) for k in sorted(set(key))]
    assert best_of_each(key, value).tolist() == expected
