"""Games that are easy to get wrong, against values from programs that share no code with feint."""

import json
import re
from pathlib import Path

import pytest
from conftest import assert_holds

import feint

FAULTS = Path(__file__).parents[2] / "faults"
EXPECTED = json.loads((FAULTS / "expected.json").read_text())
CAUSES = {  # what the message must name, for the games that may be refused
    "float-ids.yaml": r"'2' and '2\.0'",
    "misspelt-twin.yaml": "'road' and 'Road'",
    "cost-1e20.yaml": "cost",
    "large-alpha.json": "alpha",
}


@pytest.mark.parametrize("file", EXPECTED)
def test_a_game_converges_to_its_value_or_is_refused_by_cause(file):
    case = EXPECTED[file]
    flags = [flag.removeprefix("--") for flag in case.get("flags", [])]
    settings = dict(zip(flags[::2], flags[1::2], strict=True))
    try:
        solution = feint.solve(feint.load(FAULTS / file), time_limit=60, **settings)
    except feint.InputError as error:
        assert case.get("or_refused") and re.search(CAUSES[file], str(error).replace(file, ""))
        return
    assert solution.status == "converged"
    size = max(abs(solution.lower), abs(solution.upper))
    assert solution.upper - solution.lower <= (1e-9 if case.get("value") == 0 else 1e-4 * size)
    if "value" in case:
        assert_holds(solution, case["value"], 1e-9)
