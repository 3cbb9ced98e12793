"""The built-in games, and the parameters that `feint examples` lists for them."""

import json

import pytest
from conftest import GAMES
from typer.testing import CliRunner

import feint
from feint.experiments.cli import app

DEFAULTS = {
    "ridge": {"agents": 3, "horizon": 8},
    "line": {"agents": 5, "horizon": 4, "hide": 1},
    "mesh": {"agents": 3, "horizon": 4, "lanes": 2, "hide": 1, "loss": 0},
    "terrain": {"agents": 3, "horizon": 10, "width": 3, "seed": 0, "hide": 1, "loss": 0},
    "grid": {"agents": 100, "side": 8, "slack": 4, "hide": 1, "exposed": 0.3, "cost": 0, "seed": 0},
    "cyber": {"alpha": None},
    "pursuit": {"distance": 6, "can_stop": False, "alpha": None},
}
OTHERS = {"alpha": 2, "can_stop": True, "loss": 0.25, "exposed": 0.5}


def test_the_listed_defaults():
    assert json.loads(CliRunner().invoke(app, ["examples", "--json"]).stdout) == DEFAULTS


@pytest.mark.parametrize(
    ("name", "file"),
    [("line", "line-h4-n5.yaml"), ("mesh", "mesh2-h4-n3.yaml")],
)
def test_the_default_game_is_the_one_written_out_by_hand(name, file):
    assert feint.example(name).fingerprint == feint.load(GAMES / file).fingerprint


@pytest.mark.parametrize("name", DEFAULTS)
def test_each_parameter_changes_the_game_and_its_default_does_not(name):
    usual = feint.example(name).fingerprint
    for key, default in DEFAULTS[name].items():
        assert feint.example(name, **{key: default}).fingerprint == usual, key
        assert feint.example(name, **{key: OTHERS.get(key) or default + 1}).fingerprint != usual, (
            key
        )
