"""What people call a map's edges and junctions: their streets."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from feint.solver.core.errors import listing, suggest
from feint.solver.core.fields import to_name
from feint.solver.core.places import Place
from feint.solver.files.graphs import Nodes
from feint.solver.observer.labels import QUOTED

Ends = tuple[int, int]  # a tail and a head
_LISTED = re.compile(r"""(?:^\[|, )(['"])(.+?)\1(?=, |\]$)""")
_NODE = re.compile(rf'(?:^|(?<=, )|(?<=->))(?:{QUOTED}|(?:(?!->)[^",:#])+)')  # in a label
_RESERVED = "exit", "empty", "nothing"  # words of labels


def streets(caption: str) -> list[str]:
    """OSMnx names an edge that it has merged from several streets by a list of them."""
    listed = _LISTED.findall(caption) if caption[0] == "[" else []
    return [street for _, street in listed] or [caption]


def plain(caption: str) -> str:
    """Captions that differ only in case or spacing are the same."""
    return " ".join(to_name(caption).casefold().split())


@dataclass(frozen=True)
class Junctions(Nodes):
    """Nodes that also answer to their streets, as in `Chase Street & Wood Street`."""

    def find(self, name: str, place: Place) -> int:
        if name in self.index or name in self.ambiguous or not self._streets:
            return super().find(name, place)
        found = self._on(name) or self._on(re.sub(r"(?i) (and|at) |/", "&", name))
        titles = junction_titles(self.names, dict(self.captions))
        if name in titles:
            return titles.index(name)
        if len(found) == 1:
            return found[0]
        if found:
            choices = listing((repr(titles[x]) for x in found), 8)
            raise place.error(f"{len(found)} nodes are on {name!r}; name one of {choices}")
        known = [*titles, *self.names]
        raise place.error(f"there is no node {name!r}; {suggest(name, known)}")

    def _on(self, title: str) -> list[int]:
        wanted = _parts(title)
        return [x for x, met in self._streets.items() if wanted and wanted <= met]

    @cached_property
    def _streets(self) -> dict[int, set[str]]:
        meeting = _meeting(self.names, dict(self.captions))
        return {node: _parts("&".join(met)) for node, met in meeting.items()}


def _parts(title: str) -> set[str]:
    return {plain(street) for street in title.split("&") if street.strip()}


def junction_titles(names: Sequence[str], captions: Mapping[Ends, str]) -> list[str]:
    """Each node's name or, if that is a bare number, its streets. No two are the same."""
    meeting = _meeting(names, captions)
    titles = {node: " & ".join(sorted(found)) for node, found in meeting.items()}
    uses = Counter([*titles.values(), *names, *_RESERVED])
    titles |= {x: f"{title} ({names[x]})" for x, title in titles.items() if uses[title] > 1}
    return [titles.get(node, name) for node, name in enumerate(names)]


def renamed(label: str, names: Mapping[str, str]) -> str:
    """The label of a state, a move, an edge or the like, with other names for some nodes."""
    return _NODE.sub(lambda node: names.get(node[0], node[0]), label) if names else label


def stretch_titles(
    names: Sequence[str],
    captions: Mapping[Ends, str],
    edges: Iterable[Ends],
    stretches: Sequence[Collection[Ends]],
) -> list[str]:
    """A *stretch* is an edge, in one direction or both. Each is named by its street if it has one.

    A node whose name is a bare number is named by the streets that cross there, or as a dead end.
    """
    if not stretches:
        return []
    meeting, junctions = _meeting(names, captions), junction_titles(names, captions)
    links = {frozenset(ends) for ends in edges}
    degree = Counter(x for link in links if len(link) == 2 for x in link)

    def crossing(x: int, own: set[str]) -> str:
        if x in meeting and degree[x] == 1:
            return "its end"
        return " & ".join(sorted(meeting.get(x, own) - own)) or names[x]

    def bare(stretch: Collection[Ends], names: Sequence[str] = names) -> str:
        return ("->" if len(stretch) == 1 else "<->").join(names[x] for x in min(stretch))

    def title(stretch: Collection[Ends]) -> str:
        own = {x for ends in stretch if ends in captions for x in streets(captions[ends])}
        if not own:
            return bare(stretch, junctions)
        tail, head = (crossing(x, own) for x in min(stretch))
        if len(stretch) > 1 and tail == "its end":
            tail, head = head, tail
        ends = f"from {tail} to {head}" if len(stretch) == 1 else f"between {tail} and {head}"
        return f"{' & '.join(sorted(own))} {ends}"

    uses = Counter(titles := list(map(title, stretches)))
    return [
        f"{text} ({bare(stretch)})" if uses[text] > 1 and text != bare(stretch) else text
        for text, stretch in zip(titles, stretches, strict=True)
    ]


def _meeting(names: Sequence[str], captions: Mapping[Ends, str]) -> dict[int, set[str]]:
    """The streets at each node whose name is a bare number."""
    meeting: dict[int, set[str]] = defaultdict(set)
    for ends, caption in captions.items():
        for node in (x for x in ends if names[x].isdigit()):
            meeting[node].update(streets(caption))
    return meeting
