"""Methods in turn: each side's best policy is kept, stored, checkpointed and proven again."""

from itertools import pairwise

import pytest
from conftest import assert_holds
from oracles import observer as oracle

import feint
from feint.solver.observer.methods.auto import method as auto
from feint.solver.observer.methods.auto.method import Auto
from feint.solver.observer.methods.belief.solver import BeliefSolver
from feint.solver.observer.methods.flow.upper import CuttingPlanes


@pytest.fixture
def belief_stalls(monkeypatch):
    """`auto` begins with belief, which gives up after a sweep, and goes on with regret."""
    step = BeliefSolver.step

    def one_sweep(self):
        due = step(self)
        self.stalled = "it was told to" if self.iterations else None
        return due

    monkeypatch.setattr(BeliefSolver, "step", one_sweep)
    monkeypatch.setattr(Auto, "quickest", lambda self: self.belief)
    monkeypatch.setattr(Auto, "_can_follow", lambda self, method: method is self.regret)


@pytest.mark.usefixtures("belief_stalls")
@pytest.mark.parametrize("seed", range(4))
def test_each_side_keeps_its_best_policy_through_every_resume(seed):
    plain = oracle.random_game(seed, horizon=3)
    first = feint.solve(plain.game(), gap=1e-6, max_iterations=1, out="run")
    before = first
    for total in (2, 3, 5, 9, 17):
        now = feint.resume("run", max_iterations=total, threads=1 + total % 2)
        alone = feint.solve(plain.game(), method="regret", gap=1e-6, max_iterations=total - 1)
        assert now.lower >= max(before.lower, alone.lower) - 1e-12
        assert now.upper <= min(before.upper, alone.upper) + 1e-12
        assert feint.open_run("run").verify() == pytest.approx(now.bounds)
        before = now
    last = feint.resume("run")
    assert (last.status, last.settings["method"]) == ("converged", "belief")
    assert_holds(last, oracle.value(plain))
    for a, b in pairwise(last.history):
        assert a.lower <= b.lower + 1e-12 and b.upper <= a.upper + 1e-12


@pytest.mark.usefixtures("belief_stalls")
def test_the_sides_may_come_from_different_methods():
    mixed = set()
    for seed in range(12):
        game = oracle.random_game(seed, horizon=4).game()
        solution = feint.solve(game, gap=1e-9, max_iterations=8)
        belief = feint.solve(game, gap=1e-9, method="belief")
        names = solution.method.split("+")
        assert (names[0] == "belief") == (solution.lower == belief.lower) or len(names) == 1
        assert (names[-1] == "belief") == (solution.upper == belief.upper) or len(names) == 1
        assert solution.verify() == pytest.approx(solution.bounds)
        mixed.add(solution.method)
    assert {"belief+regret", "regret+belief"} <= mixed


def test_flow_hands_over_even_if_its_search_for_cuts_never_ends(monkeypatch):
    searches = []

    def endless(self):
        searches.append(self)
        self._stop.wait()

    monkeypatch.setattr(CuttingPlanes, "_rounds", endless)
    monkeypatch.setattr(auto, "QUICK_BELIEF", 0)
    monkeypatch.setattr(Auto, "quickest", lambda self: self.belief)
    game = feint.example("mesh", agents=2, horizon=3)
    solution = feint.solve(game, gap=0.01, time_limit=60)
    assert searches and solution.status == "converged"
    assert_holds(solution, feint.solve(game, window="full", method="lp").lower)
    solution.verify()


@pytest.mark.usefixtures("belief_stalls")
def test_a_later_method_is_not_even_sized_if_the_run_ends_first(monkeypatch):
    monkeypatch.setattr(Auto, "following", lambda *_: pytest.fail("it was asked"))
    game = oracle.random_game(0, horizon=3).game()
    gap = feint.solve(game, method="belief").history[-1].relative_gap
    assert feint.solve(game, gap=1.01 * gap).status == "converged"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "beleif"}, "'beleif' is not valid; did you mean 'belief'"),
        ({"method": "newton"}, "applies only to concealment games"),
        ({"method": "belief", "window": 2}, "--window: 2 applies only to --method auto, .*regret"),
        ({"best_response": "lp"}, "applies only to --method fictitious-play"),
    ],
)
def test_a_method_refuses_what_it_does_not_take(settings, message):
    with pytest.raises(feint.InputError, match=message):
        feint.solve(feint.example("line"), **settings)
