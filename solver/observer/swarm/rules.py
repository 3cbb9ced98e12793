"""Each edge's `hide`, `cost`, `loss` and `duration`: its own, or else by the game's rule."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from feint.solver.core import fields
from feint.solver.core.arrays import Flags, Floats
from feint.solver.core.fields import Name, Number, Schema, show
from feint.solver.core.places import Place
from feint.solver.files.rows import Column, Rows, renumbered

_DIGITS = 9  # a product that is whole to so many decimals is whole: 0.07 × 100 is 7, not 8


class FromAttribute(Schema):
    attribute: Name = Field(description="An attribute of the edges, or a column of their table.")
    scale: Annotated[Number, Field(ge=0)] = Field(1.0, description="What it is multiplied by.")
    default: Number | None = Field(None, description="The value for an edge that lacks it.")
    merge: Literal["min", "max", "mean", "sum"] | None = Field(
        None, description="What to take of an edge's list of values, as OSMnx makes in merging."
    )


def _is_duration(stages: Any) -> Any:
    return (stages >= 0) & (stages <= 2**53)


def _to_duration(value: Any) -> float:
    if not _is_duration(stages := fields.to_number(value)):
        raise ValueError("give a number of stages, 0 or more")
    return stages


class _Quantity(NamedTuple):
    usual: float
    valid: Callable[[Floats], Flags]
    convert: Callable[[Any], float]  # raises ValueError, with the remedy
    whole: Callable[[Floats], Floats] | None = None  # rounds a scaled attribute


QUANTITIES = {
    "hide": _Quantity(1, fields.is_count, fields.to_count, np.floor),
    "cost": _Quantity(0.0, fields.is_number, fields.to_number),
    "loss": _Quantity(0.0, fields.is_probability, fields.to_probability),
    "duration": _Quantity(1, _is_duration, _to_duration, np.ceil),
}


class Rule(NamedTuple):
    """What a key at the top of a file says about the edges that do not give that key themselves."""

    key: str
    default: float | None  # with none, each of them must have the attribute
    attribute: str | None = None
    scale: float = 1.0
    merge: str | None = None

    @classmethod
    def read(cls, key: str, given: Any, place: Place) -> "Rule":
        quantity, attribute, scale, merge = QUANTITIES[key], None, 1.0, None
        if isinstance(given, Mapping):
            source = FromAttribute.read(given, place)
            attribute, scale, merge = source.attribute.casefold(), source.scale, source.merge
            given, place = source.default, place / "default"
        if given is None:
            return cls(key, None if attribute else quantity.usual, attribute, scale, merge)
        try:
            return cls(key, quantity.convert(given), attribute, scale, merge)
        except ValueError as error:
            named = isinstance(given, str) and given.isidentifier() and not attribute
            hint = f", or write {{attribute: {given}}} for the edges' own" if named else ""
            raise place.error(f"{show(given)} is not valid; {error}{hint}") from None

    @property
    def usual(self) -> float:
        return QUANTITIES[self.key].usual if self.default is None else self.default

    def values(self, rows: Rows) -> list[Any]:
        """Each edge's value. A duration is rounded up, to one stage at least."""
        values = np.full(rows.count, np.nan)
        if self.attribute != self.key:
            values = self._checked(rows, self.key)
        if self.attribute:
            values = np.where(np.isnan(values), self._scaled(rows, self.attribute, values), values)
        if self.default is not None:
            values[np.isnan(values)] = self.default
        rows.refuse(
            np.isnan(values),
            f"it has no {self.attribute!r} for its {self.key!r}; add that, or give {self.key!r} a "
            "'default' for such edges",
        )
        if self.key == "duration":
            values = np.maximum(np.ceil(values.round(_DIGITS)), 1)
        return list((values.astype(np.int64) if QUANTITIES[self.key].whole else values).tolist())

    def _checked(self, rows: Rows, key: str) -> Floats:
        """A column as this quantity, with NaN where it is blank."""
        quantity = QUANTITIES[self.key]
        return rows.checked(key, np.nan, quantity.valid, quantity.convert)

    def _scaled(self, rows: Rows, attribute: str, own: Floats) -> Floats:
        if not self.scale:  # the attribute need not even be a number
            return np.zeros(rows.count)
        numbers = rows.checked(attribute, np.nan, fields.is_number, self._merged)
        product = np.where(np.isnan(own), numbers * self.scale, np.nan)
        if whole := QUANTITIES[self.key].whole:
            product = np.where(product < 0, product, whole(product.round(_DIGITS)))
        given, title = ~np.isnan(product), f"{self.key} from {attribute}"
        column = Column(renumbered(given), product[given])
        return self._checked(replace(rows, columns={title: column}), title)

    def _merged(self, cell: str) -> float:
        """A number, or one for a list such as `['2', '3']`."""
        if not (cell.startswith("[") and cell.endswith("]")):
            return fields.to_number(cell)
        if self.merge is None:
            raise ValueError(
                "that is a list, as OSMnx writes for an edge merged from several ways; add "
                f"`merge: min` to {self.key!r}, or max, mean or sum"
            )
        numbers = [fields.to_number(item.strip(" '\"")) for item in cell[1:-1].split(",")]
        return float(getattr(np, self.merge)(numbers))
