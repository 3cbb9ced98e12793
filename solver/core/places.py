"""A place in a user's input, for error messages."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISREG

from feint.solver.core import budget
from feint.solver.core.errors import InputError

Keys = tuple[str | int, ...]
# The seconds and the RAM to read each byte of a file; see benchmarks/fits/reading.py
READING = {
    "yaml": (1e-6, 60),
    "csv": (2e-7, 22),
    "gml": (5e-7, 25),
    **dict.fromkeys(["json", "cyjs"], (4e-7, 51)),
    **dict.fromkeys(["graphml", "xml"], (4e-7, 20)),
    "parquet": (5e-8, 8),  # and more for each cell
}


@dataclass(frozen=True)
class Place:
    """A path of keys in a source. `place / "edges" / 3` is the fourth of its edges."""

    source: str
    folder: Path = Path()  # what paths in the source are relative to
    keys: Keys = ()
    lines: Mapping[Keys, int] = field(default_factory=dict)
    stored: bool = False  # in a run's own game, which no later rule or limit may refuse

    def __truediv__(self, key: str | int) -> "Place":
        return replace(self, keys=(*self.keys, key))

    def __str__(self) -> str:
        known = (self.keys[:n] for n in range(len(self.keys), 0, -1) if self.keys[:n] in self.lines)
        line = [f"line {self.lines[keys]}" for keys in known][:1]
        path = "".join(f"[{key}]" if not isinstance(key, str) else f".{key}" for key in self.keys)
        return ", ".join(part for part in (self.source, *line, path.lstrip(".")) if part)

    def overridden(self, keys: Collection[str]) -> "Place":
        """The same source, once these top-level keys no longer come from its lines."""
        if not keys:
            return self
        lines = {path: line for path, line in self.lines.items() if path[0] not in keys}
        source = f"{self.source} (with {', '.join(keys)} set)"
        return replace(self, source=source, lines=lines, stored=False)

    def error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}".encode(errors="backslashreplace").decode())

    def file(self, name: str | Path, most_bytes: int, form: str = "") -> Path:
        """The file that this place names, once it is known to be there and not too large.

        Its `form` is a key of READING, by default its suffix.
        """
        try:
            found = (path := self.folder / Path(name).expanduser()).stat()
        except (FileNotFoundError, NotADirectoryError):
            raise self.error(f"{str(path)!r} does not exist; check the path") from None
        except (OSError, RuntimeError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            shown = str(name) if len(str(name)) <= 200 else f"{str(name)[:200]}..."
            raise self.error(f"{shown!r} cannot be opened ({reason}); check the path") from None
        if not S_ISREG(found.st_mode):
            raise self.error(f"{str(path)!r} is not a file; check the path")
        if (size := found.st_size) > most_bytes:
            raise self.error(
                f"{str(path)!r} has {size:,} bytes, and the limit for its format is "
                f"{most_bytes:,}; put long lists in a CSV or Parquet table, and name that"
            )
        seconds, ram = READING.get(form or path.suffix.lower()[1:], (0, 0))
        budget.current().hold(f"{self}: reading {str(path)!r}", seconds * size, ram * size)
        return path


class FlagPlace(Place):
    """The command line, where a key is a flag."""

    def __str__(self) -> str:
        return f"--{str(self.keys[0]).replace('_', '-')}" if self.keys else "the command line"
