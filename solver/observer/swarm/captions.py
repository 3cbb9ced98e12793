"""What people call a map's edges and junctions: their streets."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

Ends = tuple[int, int]  # a tail and a head
_LISTED = re.compile(r"""(?:^\[|, )(['"])(.+?)\1(?=, |\]$)""")


def streets(caption: str) -> list[str]:
    """OSMnx names an edge that it has merged from several streets by a list of them."""
    listed = _LISTED.findall(caption) if caption[0] == "[" else []
    return [street for _, street in listed] or [caption]


def junction_titles(names: Sequence[str], captions: Mapping[Ends, str]) -> list[str]:
    """Each node's name or, if that is a bare number, its streets. No two are the same."""
    meeting: dict[int, set[str]] = defaultdict(set)
    for ends, caption in captions.items():
        for node in (x for x in ends if names[x].isdigit()):
            meeting[node].update(streets(caption))
    titles = {node: " & ".join(sorted(found)) for node, found in meeting.items()}
    uses = Counter([*titles.values(), *names])
    titles |= {x: f"{title} ({names[x]})" for x, title in titles.items() if uses[title] > 1}
    return [titles.get(node, name) for node, name in enumerate(names)]
