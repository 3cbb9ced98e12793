"""The `feint` command. Each command imports what it needs when it runs, so `--help` is quick."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections import Counter
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from feint.experiments.cli import answers, concealment, games, runs, sensors
from feint.experiments.runs.display import say
from feint.solver.core.errors import FeintError, InputError


class OnceEach(TyperCommand):
    """A command that refuses a repeated option, where Click would keep only its last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(
                    f"{option.opts[0]} is given {count} times, and takes one value; keep one, and "
                    "run the command again for each other"
                )
        return super().parse_args(ctx, args)


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    games.solve,
    games.size,
    runs.verify,
    runs.resume,
    runs.log,
    games.sweep,
    sensors.place,
    answers.show,
    answers.simulate,
    answers.report,
    answers.export,
    concealment.evaluate,
    concealment.learn,
    concealment.detect,
    games.examples,
    answers.reproduce,
    answers.schema,
    runs.ui,
):
    strict = command.__module__ in (answers.__name__, concealment.__name__, sensors.__name__)
    app.command(cls=OnceEach if strict else None)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"feint {version('feint')}")
        raise typer.Exit


@app.callback()
def feint(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Solve games of deception and concealment, with proven bounds."""


def main() -> None:
    """Run a command. An expected error is one message and an exit status, with no traceback."""
    gc.set_threshold(500_000)  # or collections take a quarter of the imports' time
    atexit.register(gc.freeze)  # and a tenth of a second at the end
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))  # a run sets its own
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' names, on a terminal that lacks a letter
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say([f"warning: {message}"], sys.stderr)
    try:
        app(prog_name="feint")
    except FeintError as error:
        first, *rest = error.args or [""]
        say([f"error: {first}", *map(str, rest)], sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.filename is None:
            raise
        say([f"error: cannot use {error.filename!r:.200}: {error.strerror}"], sys.stderr)
        sys.exit(2 if error.errno == errno.ENAMETOOLONG else 1)
    except UnicodeEncodeError as error:
        text = error.object[max(error.start - 60, 0) : error.end + 60]
        say([f"error: {text!r} is not valid {error.encoding} text; type it again"], sys.stderr)
        sys.exit(2)
    except MemoryError:
        say(["error: out of memory; `feint size` estimates what a game needs"], sys.stderr)
        sys.exit(1)
