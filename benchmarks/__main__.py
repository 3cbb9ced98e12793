"""`python -m benchmarks [PART...]` prints the figures of docs/performance.md."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import beliefs, choices, commands, rivals, scaling, swarms
from benchmarks.measures import Bench
from feint.experiments.api import solve
from feint.experiments.examples.catalogue import example
from feint.solver.families import load

PARTS = {
    part.__name__: part
    for part in (
        rivals.liteefg,
        rivals.highs,
        rivals.concealment,
        scaling.iteration,
        scaling.devices,
        scaling.memory,
        scaling.horizon,
        beliefs.belief,
        beliefs.shards,
        beliefs.modelled,
        scaling.workers,
        swarms.flow,
        choices.auto,
        choices.drawn,
        commands.start,
        commands.around,
    )
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(PARTS)}.")] = None,
    terrain: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="The large swarm game.")
    ] = Path("tests/games/terrain-h20-n4.yaml"),
) -> None:
    """Run some parts, or all. The part liteefg needs the `peers` extra."""
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"unknown part {min(unknown)!r}; use {', '.join(PARTS)}")
    for settings in ({"window": 2, "threads": 2}, {"method": "belief"}):  # compile the kernels
        solve(example("mesh"), **settings).verify()
    for part in parts or PARTS:
        print(f"{part}: {PARTS[part].__doc__}")
        for line in PARTS[part](Bench(terrain.resolve(), partial(load, terrain))):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    typer.run(main)
