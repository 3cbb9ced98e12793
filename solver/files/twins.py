"""Twins: names that differ only as one name does when it is typed or exported twice."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

from feint.solver.core.errors import InputError
from feint.solver.core.places import Place

AS_TYPED = "set `exact_names: true`"
_UNSEEN = re.compile(r"[\0\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_SPACE = re.compile(r"\s+|(?<=[^\W_])_(?=[^\W_])")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"-?\d(?:[.,](\d+))?e\+(\d\d)")


def refuse_twins(names: Collection[str], kind: str, place: Place) -> None:
    """Refuse names that would split one thing in two, or that a spreadsheet has rounded."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(_plain(name), name)) != name:
            raise _error(name, other, kind, place)
        found = _SCIENTIFIC.fullmatch(name.lower()) if "E+" in name else None
        if found and len(found[1] or "") < int(found[2]):
            raise place.error(
                f"the {kind} {name!r} looks like a long id that a spreadsheet has rounded, which "
                f"can make several into one; export the ids as text or, if it is right, {AS_TYPED}"
            )


def refuse_lost_zeros(sources: Iterable[str], sinks: Iterable[str], place: Place) -> None:
    """Refuse a source and a sink such as 007 and 7. Elsewhere, leading zeros tell names apart."""
    numbers = {name.lstrip("0"): name for name in sources if name.isdigit()}
    for name in sinks:
        if (digits := name.lstrip("0")) and (other := numbers.get(digits)):
            raise _error(name, other, "node", place)


def _error(name: str, other: str, kind: str, place: Place) -> InputError:
    first, second = sorted((other, name), key=lambda x: (len(x), x.swapcase()))
    return place.error(
        f"{first!r} and {second!r} look like one {kind}, spelt in two ways; spell them alike or, "
        f"if they are two, {AS_TYPED}"
    )


def _plain(name: str) -> str:
    """Without case, width, invisible letters, the kind of space, or a whole number's decimals."""
    if (name := unicodedata.normalize("NFKC", name).casefold()).isalnum():
        return name
    name = _SPACE.sub(" ", _UNSEEN.sub("", name))
    if name.endswith(".") and name[:-1].isalpha():
        return name[:-1]
    if whole := _WHOLE.fullmatch(name):
        return whole[1]
    return f"{Decimal(name.replace(',', '.')):f}" if _SCIENTIFIC.fullmatch(name) else name
