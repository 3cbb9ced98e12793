"""The labels of memories, against histories that are listed and joined in plain Python."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pytest

import feint
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.histories import MemoryLabels
from feint.solver.observer.sequence_form.memory_graph import window_graph

SIGHTS = ["a", "a b", "a | a", '"a"', "é" * 40, "é" * 40 + "x"]
STAGES = 4


def follows(before, after):
    return (SIGHTS.index(before) + SIGHTS.index(after)) % 3 != 1


@pytest.fixture(scope="module")
def model():
    """The state is the last observation, which rules out some of the next."""
    return feint.observer_game(
        horizon=STAGES - 1,
        prior={"a": 1},
        moves=[
            {"from": x, "move": y, "shows": y, "to": y}
            for x, y in itertools.product(SIGHTS, repeat=2)
            if follows(x, y)
        ],
        payoffs=[{"state": x, "guess": "g", "value": 1} for x in SIGHTS],
    ).model


def joined(history):
    quoted = (json.dumps(x) if "|" in x or x[0] == '"' else x for x in history)
    return " | ".join(quoted) or "none"


@pytest.mark.parametrize("window", [1, 2, 3, STAGES])
def test_just_the_possible_histories_are_spelt_and_read_in_any_order(model, window):
    labels = MemoryLabels(window_graph(model, window, Brancher()), model.names)
    rng = np.random.default_rng(0)
    for t in range(STAGES):
        possible = {
            joined(history[max(t - window + 1, 0) :])
            for history in itertools.product(SIGHTS, repeat=t)
            if all(itertools.starmap(follows, itertools.pairwise(["a", *history])))
        }
        words = labels.words(t)
        drawn = rng.integers(words.count, size=50)
        some, spelt = words._spell(drawn).to_pylist(), words.all().to_pylist()
        assert sorted(spelt) == sorted(possible)
        assert some == [spelt[i] for i in drawn]
        texts = [joined(x) for n in range(STAGES) for x in itertools.product(SIGHTS, repeat=n)]
        for text in spelt:
            texts += [text + " | ", text[:-1], text, text + " ", text, text.replace(" | ", "|"), ""]
        for order in (texts, rng.permutation(texts).tolist()):
            found = labels.lexicon(t).matches(pa.array(order))
            assert found.sizes.tolist() == [text in possible for text in order]
            assert [spelt[i] for i in found.items] == [text for text in order if text in possible]
