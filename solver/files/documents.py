"""YAML and JSON documents, as plain lists and dicts.

Every scalar stays text until a field says what it is, so `no`, `010` and `1.10` are good names.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from feint.solver.core.errors import InputError
from feint.solver.core.places import Keys, Place

MOST_BYTES = 64 * 2**20
MOST_DEPTH = 32
MOST_ALIASED = 5_000_000  # values that aliases may add to a document


def read_document(path: Path) -> tuple[dict[str, Any], Place]:
    """The mapping in a file, and the place of its root."""
    form = "json" if path.suffix.lower() == ".json" else "yaml"
    path = Place("the game file").file(path, MOST_BYTES, form)
    stored = path.match("game/game.json") and (path.parent.parent / "manifest.json").exists()
    place = Place(str(path), path.parent, stored=stored)
    try:
        if form == "json":
            data = parse_json(path.read_bytes(), place)
        else:
            data, place = parse_yaml(path.read_bytes(), place)
    except OSError as error:
        raise place.error(f"cannot be read ({error.strerror})") from None
    if not isinstance(data, dict):
        raise place.error("holds no keys; a game file starts with a line such as `kind: swarm`")
    return data, place


def parse_json(content: bytes, place: Place, numbers_as_text: bool = True) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise place.error(f"the key {key!r} appears twice in one object; keep one")
        return found

    number = str if numbers_as_text else None
    try:
        return json.loads(content, parse_float=number, parse_int=number, object_pairs_hook=mapping)
    except InputError:
        raise
    except ValueError as error:
        raise place.error(f"is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise place.error("is nested far deeper than any game; check the file") from None


def parse_yaml(content: bytes | str, place: Place) -> tuple[Any, Place]:
    """The value in some YAML, and its place with line numbers."""
    builder = _Builder(yaml.parse(content, Loader=yaml.CBaseLoader), place.source)
    try:
        return builder.document(), Place(place.source, place.folder, lines=builder.lines)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        begun = error.context_mark
        context = f" {error.context} from line {begun.line + 1}" if begun else ""
        raise InputError(
            f"{place.source}{where}: not valid YAML: {error.problem}{context}; indent with "
            "spaces, close every bracket, and quote names that hold punctuation"
        ) from None
    except (yaml.YAMLError, UnicodeError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise place.error(f"is not text in UTF-8 ({reason}); save it as UTF-8") from None


class _Builder:
    """Turns parser events into values, within the limits, and notes the line of each."""

    def __init__(self, events: Iterator[yaml.Event], source: str) -> None:
        self.events, self.source = events, source
        self.lines: dict[Keys, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}  # the value, and how many values it holds
        self.words: dict[str, str] = {}  # so that equal texts share their memory
        self.count = self.aliased = 0

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, ())
                if found is not None and value is not None:
                    raise self.error(event, "a second document starts here; keep one in a file")
                found = found if value is None else value
        return found

    def value(self, event: yaml.Event, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if len(keys) > MOST_DEPTH:
            raise self.error(event, f"nesting passes the limit of {MOST_DEPTH} levels")
        before = self.count
        self.count += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            absent = not event.style and event.value in ("", "~", "null")
            value = None if absent else self.words.setdefault(event.value, event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(keys)
        else:
            value = self.mapping(keys)
        if isinstance(event, yaml.NodeEvent) and event.anchor:
            self.anchors[event.anchor] = value, self.count - before
        return value

    def alias(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self.anchors:
            raise self.error(event, f"*{event.anchor} has no anchor before it; quote it if a name")
        value, count = self.anchors[event.anchor]
        self.count += count
        self.aliased += count
        if self.aliased > MOST_ALIASED:
            raise self.error(event, f"aliases expand past the limit of {MOST_ALIASED:,} values")
        return value

    def sequence(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.lines[here := (*keys, len(items))] = _line(event)
            items.append(self.value(event, here))
        return items

    def mapping(self, keys: Keys) -> dict[str, Any]:
        found: dict[str, Any] = {}
        line = self.lines.get(keys)
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = event.value if isinstance(event, yaml.ScalarEvent) else None
            if key is None and not isinstance(key := self.value(event, (*keys, "?")), str):
                raise self.error(event, "a key must be a name, not a list or a mapping")
            if key in found:
                raise self.error(event, f"the key {key!r} appears twice; keep one")
            if _line(event) != line:
                self.lines[*keys, key] = _line(event)
            found[self.words.setdefault(key, key)] = self.value(next(self.events), (*keys, key))
        merged = found.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self.error(event, "`<<` must name a mapping to merge")
            found = base | found
        return found

    def error(self, event: yaml.Event, message: str) -> InputError:
        return InputError(f"{self.source}, line {_line(event)}: {message}")


def _line(event: yaml.Event) -> int:
    return int(event.start_mark.line) + 1 if event.start_mark else 0
