"""What names, numbers and probabilities look like, and validation of a mapping's keys."""

import numbers
import re
import reprlib
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field

from feint.solver.core.errors import suggest
from feint.solver.core.places import Place

SUM_TOLERANCE = 1e-5  # probabilities that sum to 1 within this are rescaled
LARGEST_NUMBER = 1e100
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ",."}
_SURROGATE = re.compile("[\ud800-\udfff]")
_GIVE_A_NUMBER = "give a number, such as 0.25, 1e-7 or 1/3"


class _Inexact(str):
    """The text of a float that cannot serve as a name."""


def to_text(value: Any) -> str:
    """A value's text. A whole float has that of its integer, since tables turn one into another."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if not abs(float(value)) <= (2**24 if isinstance(value, np.float32) else 2**53):
        return _Inexact(value)
    return str(int(value)) if value.is_integer() else str(value)


def to_name(value: Any) -> str:
    """A name as text, without padding, and with accents and spaces in one Unicode form."""
    if type(value) is not str:
        if value is None or isinstance(value, (list, dict)):
            raise ValueError("give a name, in quotes if it holds punctuation")
        if isinstance(value, _Inexact) or isinstance(value := to_text(value), _Inexact):
            raise ValueError("give text or an integer: this float is no number, or has lost digits")
    if not value.isascii():
        if _SURROGATE.search(value):
            raise ValueError("it holds a lone surrogate, which is no letter; write it in UTF-8")
        value = unicodedata.normalize("NFC", value.replace("\xa0", " "))
    if not (name := str(value.strip())):
        raise ValueError("give a name that is not blank")
    return name


def to_title(name: Any) -> str:
    """A game's name, which may come from a file name that is not in UTF-8."""
    return _SURROGATE.sub("\ufffd", str(name))


def to_number(value: Any) -> float:
    """A finite number, from a number or from text such as `1e-7`, `1/3`, `0,25` or `5%`."""
    if isinstance(value, bool | complex) or not isinstance(value, str | float | numbers.Number):
        raise ValueError(_GIVE_A_NUMBER)
    try:
        number = float(value)  # type: ignore[arg-type]
    except OverflowError:
        number = np.inf
    except ValueError:
        number = _spelt_number(str(value).strip().replace("−", "-"))
    if not is_number(number):
        raise ValueError(f"give a finite number, at most {LARGEST_NUMBER:g} in size")
    return number


def _spelt_number(text: str) -> float:
    if _GROUPED[","].fullmatch(text):
        raise ValueError("the comma could mark decimals or thousands; use a point, or no mark")
    text = f"{text[:-1]}/100" if text.endswith("%") else text
    top, slash, bottom = text.replace(",", ".").partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        raise ValueError(_GIVE_A_NUMBER) from None


def thousands_among_commas(texts: list[str]) -> int | None:
    """The position of a number such as `1.200` in a column whose decimal mark is the comma."""
    if not any("," in text for text in texts):
        return None
    return next((i for i, text in enumerate(texts) if _GROUPED["."].fullmatch(text.strip())), None)


def to_count(value: Any) -> int:
    """A whole number, 0 or more."""
    if type(value) is int and is_count(value):  # users' policies give millions of these
        return value
    with suppress(ValueError):
        if is_count(number := to_number(value)):
            return int(number)
    raise ValueError("give a whole number, 0 or more")


def to_probability(value: Any) -> float:
    """A number from 0 to 1."""
    number = 1.0 if 1 < (given := to_number(value)) <= 1 + SUM_TOLERANCE else given
    if not is_probability(number):
        raise ValueError("give a probability, from 0 to 1")
    return number


# These tests take a number, or an array of them.


def is_number(number: Any) -> Any:
    return abs(number) <= LARGEST_NUMBER


def is_count(number: Any) -> Any:
    return (number >= 0) & (number <= 2**53) & (number % 1 == 0)


def is_probability(number: Any) -> Any:
    return (number >= 0) & (number <= 1)


def sums_to_one(total: Any) -> Any:
    """Whether a total is near enough to 1 to be rescaled."""
    return abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-9)


def _to_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | set | frozenset) else [value]


def _distinct_keys(value: Any) -> Any:
    if isinstance(value, Mapping) and len({to_name(key) for key in value}) < len(value):
        raise ValueError("two of its keys are the same name, spelt differently; keep one")
    return value


def _read_by(convert: Callable[[Any], Any], written: Any) -> BeforeValidator:
    """`written` is what the JSON Schema lets a file hold."""
    return BeforeValidator(convert, json_schema_input_type=written)


Name = Annotated[str, _read_by(to_name, str | float | bool)]
Names = Annotated[list[Name], _read_by(_to_list, Name | list[Name])]
Number = Annotated[float, _read_by(to_number, float | str)]
Count = Annotated[int, _read_by(to_count, pydantic.NonNegativeInt | str)]
Probability = Annotated[float, _read_by(to_probability, Annotated[float, Field(ge=0, le=1)] | str)]
ByName = BeforeValidator(_distinct_keys)  # for Annotated[dict[Name, ...], ByName]


def written_as(shape: Any) -> pydantic.PlainValidator:
    """For a key that a reader checks later: the shape that the JSON Schema gives it."""
    return pydantic.PlainValidator(lambda value: value, json_schema_input_type=shape)


class Schema(pydantic.BaseModel):
    """A mapping with fixed keys. A key with no value counts as absent."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def read(cls, data: Any, place: Place) -> Self:
        """Validate a mapping, or raise an InputError about its first fault."""
        if not isinstance(data, Mapping):
            keys = ", ".join(cls.model_fields)
            raise place.error(f"{show(data)} is not a mapping; give one with the keys {keys}")
        for key in data:
            if key not in cls.model_fields:
                raise (place / key).error(
                    f"unknown key {key!r}; {suggest(str(key), cls.model_fields)}"
                )
        try:
            return cls.model_validate({k: v for k, v in data.items() if v is not None})
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
        if fault["type"] == "missing":
            raise place.error(f"the key {fault['loc'][-1]!r} is missing; add it")
        for key in (key for key in fault["loc"] if key != "[key]"):
            place /= key
        remedy = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise place.error(f"{show(fault['input'])} is not valid; {remedy}")


class GameFile(Schema):
    """The keys that every kind of game has."""

    exact_names: bool = Field(
        False, description="Accept names that look like mistakes, such as road and Road."
    )

    def as_typed(self, place: Place) -> bool:
        """Whether names that look like mistakes are to be taken as they are."""
        return self.exact_names or place.stored


def show(value: Any) -> str:
    """A value for a message, cut short when it is long."""
    short = reprlib.Repr()
    short.maxstring = 80
    return "nothing" if value is None else short.repr(value)
