"""What every registered method promises, checked against the brute-force oracle."""

import functools
import itertools
import shutil
from typing import Any, NamedTuple

import pytest
from conftest import assert_holds
from oracles import observer as oracle
from oracles.extremes import rescaled
from oracles.layered import random_swarm

import feint
from feint.solver.registry import KINDS, resolve

METHODS = KINDS["observer"].methods | KINDS["swarm"].methods
UPDATE = oracle.random_memory(7)
MEMORIES = {  # feint's settings, and the oracle's arguments
    "recall": ({}, ()),
    "window": ({"window": 2}, (oracle.window(2),)),
    "automaton": ({"memory": feint.Memory("random", 0, UPDATE)}, (UPDATE, 0)),
}


class Case(NamedTuple):
    kind: str
    seed: int
    memory: str = "recall"

    def game(self, scale=1, relabel=False):
        if self.kind == "general":
            plain = rescaled(self.plain(), lambda value: value * scale)
            return (oracle.relabelled(plain) if relabel else plain).game()
        return random_swarm(self.seed, lossy=self.kind == "lossy").game(scale, relabel)

    def plain(self):
        if self.kind == "general":
            return oracle.random_game(self.seed, horizon=3)
        return random_swarm(self.seed, lossy=self.kind == "lossy").plain()


CASES = [
    *(Case("lossless", seed) for seed in range(2)),
    Case("lossy", 3),
    Case("lossy", 4, "window"),
    Case("general", 5),
    Case("general", 7),
    Case("general", 7, "automaton"),
]


@functools.cache
def value(case):
    return oracle.value(case.plain(), *MEMORIES[case.memory][1])


class Entry(NamedTuple):
    """A method, and a game to try it on."""

    method: str
    case: Case
    device: str = "auto"

    def __str__(self):
        return "-".join(map(str, (self.method, *self.case, self.device))).removesuffix("-auto")

    @property
    def many(self):
        """Iterations for a long run. A simulated GPU takes tens of milliseconds for each."""
        return 4 if self.device == "cuda" else 40

    @property
    def settings(self):
        return {"method": self.method, "device": self.device, **MEMORIES[self.case.memory][0]}

    @property
    def applies(self):
        """Whether the method is registered for this kind of game, and takes its memory."""
        kind = KINDS["observer" if self.case.kind == "general" else "swarm"]
        wanted = set(MEMORIES[self.case.memory][0])
        return self.method in kind.methods and wanted <= set(resolve(METHODS[self.method]).takes)

    def refusal(self):
        try:
            self.solve(max_iterations=0)
        except feint.InputError as error:
            return str(error)
        return None

    def solve(self, game=None, **settings: Any):
        usual = {"gap": 1e-6, "max_iterations": self.many, "threads": 1}
        return feint.solve(game or self.case.game(), **self.settings | usual | settings)

    def check(self, solution):
        assert_holds(solution, value(self.case))
        assert solution.verify() == pytest.approx(solution.bounds, abs=1e-8)
        for before, after in itertools.pairwise(solution.history):
            # A resumed run proves its bounds again, and other shards add in another order.
            rounding = 1e-14 if before.iteration == after.iteration else 0
            assert before.lower - rounding <= after.lower <= after.upper <= before.upper + rounding


ENTRIES = [Entry(method, case) for method in METHODS for case in CASES]
ON_GPU = [
    Entry("regret", Case("general", 1, "window"), "cuda"),
    Entry("fictitious-play", Case("general", 2, "automaton"), "cuda"),
]
refusal = functools.cache(Entry.refusal)


@functools.cache
def solved(entry, iterations):
    """A plain solve, for the tests that only read it."""
    return entry.solve(max_iterations=iterations)


@pytest.fixture(params=[entry for entry in ENTRIES if entry.applies] + ON_GPU, ids=str)
def entry(request):
    if request.param in ON_GPU:
        request.getfixturevalue("gpu")
    if reason := refusal(request.param):
        pytest.skip(reason)
    return request.param


def test_every_method_takes_some_game_and_the_default_takes_all():
    refused = {entry for entry in ENTRIES if refusal(entry)}
    assert {entry.method for entry in set(ENTRIES) - refused} == set(METHODS)
    assert {entry for entry in ENTRIES if not entry.applies} <= refused
    assert "auto" not in {entry.method for entry in refused}


def test_it_reaches_the_gap_or_says_why_not(entry):
    solution = entry.solve(gap=0.05, max_iterations=100_000)
    entry.check(solution)
    if solution.status == "stalled":
        assert solution.reason
    else:
        assert solution.status == "converged"
        assert solution.gap <= 0.05 * max(map(abs, solution.bounds)) + 1e-9


def test_bounds_hold_whenever_it_stops(entry):
    entry.check(entry.solve(time_limit=0))
    for iterations in (0, 1, 3, entry.many):
        solution = solved(entry, iterations)
        assert solution.iterations <= iterations
        entry.check(solution)


def test_play_stays_within_the_bounds(entry):
    solution = solved(entry, entry.many)

    def mean(**sides):
        """The ends of an interval of about five standard errors."""
        played = feint.simulate(solution, episodes=2000, **sides)
        return played.mean - 2.5 * played.ci95 - 1e-9, played.mean + 2.5 * played.ci95 + 1e-9

    least, most = mean()
    assert solution.lower <= most and least <= solution.upper
    assert mean(swarm="uniform")[0] <= solution.upper
    strongest = "bayes" if entry.case.memory == "recall" else "uniform"
    assert mean(observer=strongest)[1] >= solution.lower


def test_a_saved_run_opens_as_it_was(entry):
    solution = solved(entry, entry.many)
    solution.save("run")
    stored = feint.open_run("run")
    assert stored.summary() | {"run": None} == solution.summary() | {"run": None}
    assert stored.history == solution.history
    assert set(stored.tables) == set(solution.tables)
    entry.check(stored)


def test_resuming_keeps_what_was_proven(entry):
    first = entry.solve(max_iterations=2, out="run")
    resumed = feint.resume("run", max_iterations=entry.many, threads=2)
    assert resumed.history[: len(first.history)] == first.history
    entry.check(resumed)
    entry.check(feint.open_run("run"))


def test_a_resumed_run_has_its_policies_from_the_checkpoint(entry):
    """It is given a longer run's checkpoint, and no iteration in which to find them again."""
    begun = entry.solve(max_iterations=0, out="begun")
    longer = entry.solve(out="longer")
    if longer.status == "stalled" and longer.bounds == begun.bounds:
        pytest.skip("the method's first policies are its best on this game")
    assert longer.gap < begun.gap
    shutil.rmtree("begun/checkpoints", ignore_errors=True)
    shutil.copytree("longer/checkpoints", "begun/checkpoints")
    resumed = feint.resume("begun", max_iterations=0)
    assert resumed.iterations == longer.iterations
    assert resumed.bounds == pytest.approx(longer.bounds, abs=1e-9)
    entry.check(resumed)


def test_threads_agree(entry):
    one = solved(entry, entry.many // 4)
    three = entry.solve(max_iterations=entry.many // 4, threads=3)
    assert three.bounds == pytest.approx(one.bounds, abs=1e-9)
    entry.check(three)


def test_other_names_in_another_order(entry):
    solution = entry.solve(entry.case.game(relabel=True), gap=0.05, max_iterations=100_000)
    assert solution.status in ("converged", "stalled")
    entry.check(solution)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_scaled_payoffs(entry, scale):
    """Powers of two round nothing, so the method has no cause to go another way."""
    plain = solved(entry, entry.many // 4)
    scaled = entry.solve(entry.case.game(scale), max_iterations=entry.many // 4)
    assert [bound / scale for bound in scaled.bounds] == pytest.approx(plain.bounds, abs=1e-6)
    assert scaled.lower / scale - 1e-7 <= value(entry.case) <= scaled.upper / scale + 1e-7
    scaled.verify()
