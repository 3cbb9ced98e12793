"""A place in a user's input, for error messages."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from feint.solver.errors import InputError

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Place:
    """A path of keys in a source. `place / "edges" / 3` is the fourth of its edges."""

    source: str
    folder: Path = Path()  # what paths in the source are relative to
    keys: Keys = ()
    lines: Mapping[Keys, int] = field(default_factory=dict)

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
        return replace(self, source=f"{self.source} (with {', '.join(keys)} set)", lines=lines)

    def error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}")

    def file(self, name: str | Path, most_bytes: int) -> Path:
        """The file that this place names, once it is known to be there and not too large."""
        path = self.folder / Path(name).expanduser()
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise self.error(f"{str(path)!r} {problem}; check the path")
        if (size := path.stat().st_size) > most_bytes:
            raise self.error(
                f"{str(path)!r} has {size:,} bytes, and the limit for its format is "
                f"{most_bytes:,}; put long lists in a CSV or Parquet table, and name that"
            )
        return path


class FlagPlace(Place):
    """The command line, where a key is a flag."""

    def __str__(self) -> str:
        return f"--{str(self.keys[0]).replace('_', '-')}" if self.keys else "the command line"
