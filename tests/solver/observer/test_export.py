"""Exported games, solved by other solvers."""

import re
import resource
import subprocess
from fractions import Fraction
from pathlib import Path

import highspy
import pytest
from conftest import COMMAND, GAMES, assert_holds, feint_command
from oracles import observer as oracle
from oracles.extremes import rescaled

import feint

LAST = feint.Memory("fast", 0, lambda t, z, o: min(z + (o == "fast"), 1))
CASES = {
    "patrol": (lambda: feint.load(GAMES / "patrol.yaml", horizon=2), {}),
    "window": (lambda: feint.load(GAMES / "patrol.yaml", horizon=3), {"window": 1}),
    "memory": (lambda: feint.load(GAMES / "patrol.yaml", horizon=2), {"memory": LAST}),
    "swarm": (
        lambda: feint.swarm_game(
            agents=2,
            edges=[
                {"from": 'a "b"', "to": "é", "loss": 0.1234567},
                {"from": 'a "b"', "to": "c\\", "cost": 1e-7},
            ],
        ),
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_openspiel_finds_the_same_value(case):
    pyspiel = pytest.importorskip("pyspiel")
    build, settings = CASES[case]
    written = feint.export(build(), "game.efg", **settings)
    text = Path("game.efg").read_text()
    assert len(re.findall(r"^[cpt] ", text, re.MULTILINE)) == written["nodes"]
    game = pyspiel.load_efg_game(text)
    solver = pyspiel.CFRPlusSolver(game)
    for _ in range(300):
        solver.evaluate_and_update_policy()
    policy = solver.average_policy()
    value = pyspiel.expected_returns(game.new_initial_state(), policy, -1, True)[0]
    error = pyspiel.nash_conv(game, policy)  # the value is proven to be this near
    assert error < 5e-3
    solution = feint.solve(build(), method="lp", **settings)
    assert solution.lower - error - 1e-9 <= value <= solution.upper + error + 1e-9


def test_chances_sum_to_exactly_one():
    feint.export(CASES["swarm"][0](), "game.efg")
    chances = [line for line in Path("game.efg").read_text().splitlines() if line.startswith("c ")]
    assert any("0.1234567" in line for line in chances)
    for line in chances:
        assert sum(map(Fraction, re.sub(r'"[^"]*"', "", line).split("{")[1].split()[:-2])) == 1


@pytest.mark.parametrize("case", CASES)
def test_the_programs_maximum_is_the_value(case):
    build, settings = CASES[case]
    feint.export(build(), "game.mps", **settings)
    solver = highspy.Highs()
    solver.silent()
    solver.readModel("game.mps")
    solver.run()
    solution = feint.solve(build(), method="regret", gap=1e-6, **settings)
    assert_holds(solution, solver.getObjectiveValue())


@pytest.mark.parametrize("scale", [1e-9, 3e-10, 1e-6, 1e6])
@pytest.mark.parametrize("seed", [0, 4, 5])
def test_the_program_keeps_its_value_at_any_scale(seed, scale):
    plain = oracle.random_game(seed, horizon=3)
    feint.export(rescaled(plain, lambda x: scale * x).game(), "game.mps")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel("game.mps")
    solver.run()
    assert solver.getObjectiveValue() / scale == pytest.approx(oracle.value(plain), rel=1e-6)


def test_a_file_that_cannot_be_finished_is_an_error_and_is_not_left():
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    command = [*COMMAND, "export", "example:ridge", "--window", "3", "--out", "game.mps"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=little_room)
    assert done.returncode == 2 and "cannot be written" in done.stderr
    assert not list(Path().iterdir())


def test_refusals_leave_nothing_behind():
    assert "passes the limit" in feint_command("export", "example:ridge", status=2).stderr
    with pytest.raises(feint.InputError, match="not linear"):
        feint.export(feint.example("cyber"), "game.efg")
    with pytest.raises(feint.InputError, match=r"end it in \.efg or \.mps"):
        feint.export(feint.example("line"), "game.lp")
    assert not list(Path().iterdir())
    Path("game.efg").write_text("mine")
    with pytest.raises(feint.InputError, match="never overwrites"):
        feint.export(feint.example("line"), "game.efg")
    assert Path("game.efg").read_text() == "mine"
