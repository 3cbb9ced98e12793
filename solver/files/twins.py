"""Twins: names that differ only as one name does when it is typed or exported twice."""

import re
from collections.abc import Collection
from decimal import Decimal

from feint.solver.files.places import Place

AS_TYPED = "set `exact_names: true`"
_UNSEEN = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"-?\d(?:[.,](\d+))?e\+(\d\d)")


def refuse_twins(names: Collection[str], kind: str, place: Place) -> None:
    """Refuse names that would split one thing in two, or that a spreadsheet has rounded."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(_plain(name), name)) != name:
            first, second = sorted((other, name), key=lambda x: (len(x), x.swapcase()))
            raise place.error(
                f"{first!r} and {second!r} look like one {kind}, spelt in two ways; spell them "
                f"alike or, if they are two, {AS_TYPED}"
            )
        found = _SCIENTIFIC.fullmatch(name.lower()) if "E+" in name else None
        if found and len(found[1] or "") < int(found[2]):
            raise place.error(
                f"the {kind} {name!r} looks like a long id that a spreadsheet has rounded, which "
                f"can make several into one; export the ids as text or, if it is right, {AS_TYPED}"
            )


def _plain(name: str) -> str:
    """Without case, invisible letters, the kind of space, or a whole number's decimals."""
    if (name := name.casefold()).isalnum():
        return name
    name = " ".join(_UNSEEN.sub("", name).replace("_", " ").split())
    if whole := _WHOLE.fullmatch(name):
        return whole[1]
    return f"{Decimal(name.replace(',', '.')):f}" if _SCIENTIFIC.fullmatch(name) else name
