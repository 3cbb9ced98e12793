"""Twins: names that differ only as one name does when it is typed or exported twice."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from itertools import combinations

import numpy as np

from feint.solver.core.arrays import Ints
from feint.solver.core.places import Place

AS_TYPED = "set `exact_names: true`"
OUTSIDE = -1  # stands at one end of an edge by which play begins or ends, or goes through a draw
_UNSEEN = re.compile(r"[\0\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_ALIKE = str.maketrans(  # quotes, dashes, and Cyrillic letters that look Latin
    "\u2018\u2019\u02bc`\u201c\u201d\u2010\u2013\u2014\u2212\u0430\u0435\u043e\u0440\u0441\u0445",
    "''''\"\"----aeopcx",
)
_JOINT = re.compile(r"(?<=[^\W_])(?:_|-| - )(?=[^\W_])")
_GAP = re.compile(r"(?<!\d) | (?!\d)")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_NUMBER = re.compile(r"([+-]?\d{1,25}[.,]?)(\d{0,25})(e[+-]?\d\d?)?")
_ROUNDED = re.compile(r"-?\d(?:[.,](\d+))?E\+(\d\d)")

_Sides = tuple[set[int], set[int]]  # the nodes before one, and those after it


def refuse_twins(
    names: Collection[str],
    kind: str,
    place: Place,
    edges: tuple[Ints, Ints] | None = None,
    labels: bool = False,
) -> None:
    """Refuse names that would split one thing in two, or that a spreadsheet has rounded.

    Twins may stay where `edges`, as tails and heads, show them to be two. Less is asked of twins
    that are `labels` on nodes with ids of their own.
    """
    known, names = set(names), list(names)
    groups: dict[str, list[int]] = defaultdict(list)
    for item, name in enumerate(names):
        found = _ROUNDED.fullmatch(name)
        if found and len(found[1] or "") < int(found[2]):
            raise place.error(
                f"the {kind} {name!r} looks like a long id that a spreadsheet has rounded, which "
                f"can make several into one; export the ids as text or, if it is right, {AS_TYPED}"
            )
        groups[_plain(name, known)].append(item)
    # Only boards and the like spell one word in very many ways, so a sample of each will do.
    pairs = [pair for group in groups.values() for pair in combinations(group[:32], 2)]
    for key in (key for key in groups if " " in key):
        pairs += [(groups[key][0], x) for x in groups.get(_GAP.sub("", key), ())[:1]]
    sides = _sides([item for pair in pairs for item in pair], edges)
    for a, b in (pair for pair in pairs if pair[0] != pair[1]):
        first, second = sorted((names[a], names[b]), key=lambda x: (len(x), x.swapcase()))
        numbers = bool(_NUMBER.fullmatch(first))
        if _bare(first) == _bare(second) and not labels:
            split = True
        elif edges is None:
            split = not numbers
        elif numbers or labels:
            bits = not (first + second).strip("01")  # as in a binary tree
            split = b not in set.union(*sides[a]) and _are_halves(sides[a], sides[b], bits)
        else:
            split = _is_stray(sides[a], sides[b]) or _is_stray(sides[b], sides[a])
        if split:
            raise place.error(
                f"{first!r} and {second!r} look like one {kind}, spelt in two ways; spell them "
                f"alike or, if they are two, {AS_TYPED}"
            )


def with_outside(tails: Ints, heads: Ints, starts: list[int], ends: list[int]) -> tuple[Ints, Ints]:
    """The edges, with one into each node where play may start and one out of each where it ends."""
    before, after = [OUTSIDE] * len(starts) + ends, starts + [OUTSIDE] * len(ends)
    return np.append(tails, np.array(before, int)), np.append(heads, np.array(after, int))


def _sides(nodes: list[int], edges: tuple[Ints, Ints] | None) -> dict[int, _Sides]:
    sides: dict[int, _Sides] = {node: (set(), set()) for node in nodes}
    for side, (others, own) in enumerate((edges, edges[::-1]) if edges and nodes else ()):
        near = np.isin(own, nodes) & (own != others)
        for node, other in zip(own[near].tolist(), others[near].tolist(), strict=True):
            sides[node][side].add(other)
    return sides


def _is_stray(own: _Sides, twin: _Sides) -> bool:
    """Whether a node is a source, a sink, or a dead end away from its twin."""
    near = set.union(*own)
    return not all(own) or (len(near) == 1 and near.isdisjoint(set.union(*twin)))


def _are_halves(one: _Sides, other: _Sides, both: bool) -> bool:
    """Whether one node has a way in or out that the other lacks. With `both`, each must."""
    lacking = [bool(x) - bool(y) for x, y in zip(one, other, strict=True)]
    return sorted(lacking) == [-1, 1] if both else any(lacking)


def _bare(name: str) -> str:
    """Without what nobody means: invisible letters, kinds of space, a whole number's decimals."""
    name = " ".join(_UNSEEN.sub("", name).split())
    if "e+" in name.lower() and _NUMBER.fullmatch(name.lower()):
        name = f"{Decimal(name.replace(',', '.')):f}"
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def _plain(name: str, known: set[str]) -> str:
    """Without case, width, accents, the kind of punctuation, or the way a number is written."""
    if not (name := name.casefold()).isascii():
        name = _ACCENT.sub("", unicodedata.normalize("NFKD", name).casefold().translate(_ALIKE))
    if name.isdigit():
        return name.lstrip("0") or "0"
    if number := _NUMBER.fullmatch(name := name if name.isalnum() else _bare(name)):
        if number[2] and f"{number[1]}{int(number[2]) - 1}" in known and name.endswith("0"):
            return name  # 1.10 follows 1.9
        return f"{(Decimal(name.replace(',', '.')) + 0).normalize():f}"
    return _JOINT.sub(" ", name[:-1] if name.endswith(".") and name[:-1].isalpha() else name)
