"""The manual's commands and code, the notebook, and the links between the pages."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import feint
from feint.experiments.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = {"architecture.md", "cluster.md", "performance.md"}  # they need a cluster, or hours
COMMANDS = get_command(app).commands


def run_command(line):
    """In this process, and without MLflow, which other tests cover and takes seconds to start."""
    program, *arguments = shlex.split(line, comments=True)
    assert program == "feint", line
    if any("--no-track" in option.opts for option in COMMANDS[arguments[0]].params):
        arguments.append("--no-track")
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, f"{line}\n{done.output}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in NOT_RUN and "```" in page.read_text()],
    ids=lambda page: page.name,
)
def test_page(page):
    names = {}
    for info, text in re.findall(r"^```(.*?)\n(.*?)^```", page.read_text(), re.DOTALL | re.M):
        if file := re.search(r"title=(\S+)", info) or re.match(r"# (\S+\.\w+)\n", text):
            Path(file[1]).write_text(text)
            if info == "yaml":
                feint.load(file[1])
        elif info == "python":
            if "import pyspiel" in text:
                pytest.importorskip("pyspiel")
            exec(compile(text, page.name, "exec"), names)
        elif info == "sh" and "pip install" not in text:
            for line in text.replace("\\\n", " ").splitlines():
                run_command(line)


@pytest.mark.slow
def test_notebook():
    import matplotlib

    matplotlib.use("agg")
    cells, names = json.loads((ROOT / "docs/first-steps.ipynb").read_text())["cells"], {}
    install, *code = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert install.startswith("%pip install")
    for text in code:
        exec(text, names)
    never, always, best = names["played"]
    assert never.mean + never.ci95 < always.mean < best.mean - best.ci95
    assert names["page"].path.is_file()


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), f"{page.name}: {file}"
            titles = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.M)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in ["", *anchors], f"{page.name}: {file}#{anchor}"


def test_the_reference_names_every_command_and_function():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*reference.md"))
    assert [name for name in COMMANDS if f"`feint {name}" not in text] == []
    assert [name for name in feint.__all__ if name.islower() and name not in text] == []
