"""A column of step numbers or of timestamps, as numbers that put its rows in order."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Floats, Ints
from feint.solver.core.fields import to_number
from feint.solver.files.rows import Rows

_EPOCH = 1e8  # numbers from here on are taken to count seconds, or less, since 1970
_ISO = "ISO8601"  # pandas' name for all its forms
_ZONE = r":\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$"
_SERVERS = "%d/%b/%Y:%H:%M:%S %z"  # Apache and nginx
_SHORT_YEARS = [
    f"{first}{mark}{second}{mark}%y {time}"
    for first, second in (("%d", "%m"), ("%m", "%d"))
    for mark in "/."
    for time in ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
]
_TIDYING = (r"^\[(.*)\]$", r"\1"), (r"( \+0000)? ?(UTC|GMT)$", "Z"), (r"(:\d\d),(\d)", r"\1.\2")


class Times(NamedTuple):
    order: Ints | Floats  # [row]; 0 where the cell is blank
    clock: bool  # whether they are dates or epoch times, and not counts


def read_times(rows: Rows, key: str, form: str | None, how: str) -> Times:
    """`form` is a format of strptime, and `how` says how a user gives one."""
    codes = rows.codes(key)
    if (codes < 0).all() or (form is None and _is_number(rows.columns[key].values[0])):
        return _numbers(rows, key)
    texts = pc.utf8_trim_whitespace(pa.array(rows.columns[key].texts(), pa.string()))

    def refuse(code: int, problem: str) -> None:
        rows.refuse(codes == code, f"{key!r} is {texts[code].as_py()!r}{problem}")

    if form is None:
        for pattern, replacement in _TIDYING:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    forms = [form] if form else _forms(texts[0].as_py())
    if not forms:
        refuse(0, f"; give a number or an ISO date, or the column's format with {how}")
    try:
        readings = {form: _parse(texts, form) for form in forms}
    except (ValueError, re.error) as error:
        refuse(0, f", and the format {form!r} is not valid ({error}); correct that")
    whole = {form: times for form, times in readings.items() if not np.isnat(times).any()}
    if not whole:
        best = max(readings, key=lambda form: np.isnat(readings[form]).argmax())
        remedy = "write the whole column in one form" + f", or give that with {how}" * (not form)
        refuse(int(np.isnat(readings[best]).argmax()), f", which does not fit {best!r}; {remedy}")
    (chosen, times), *others = whole.items()
    for rival, other in others:
        ranks = [np.unique(reading, return_inverse=True)[1] for reading in (times, other)]
        if (differs := ranks[0] != ranks[1]).any():
            refuse(
                int(differs.argmax()),
                f", and the order of the steps depends on whether the dates are {chosen!r} or "
                f"{rival!r}; say which with {how}",
            )
    if chosen == _ISO:
        zoned = pc.match_substring_regex(texts, _ZONE).to_numpy(False)
        if zoned.any() and not zoned.all():
            refuse(int(zoned.argmin()), ", with no time zone, and other rows have one; add it")
    return Times(np.append(times.view(np.int64), 0)[codes], clock=True)


def _is_number(value: object) -> bool:
    with suppress(ValueError):
        to_number(value)
        return True
    return False


def _numbers(rows: Rows, key: str) -> Times:
    numbers: Ints | Floats = rows.numbers(key, 0.0)
    if not (clock := bool(numbers.max() >= _EPOCH)):
        return Times(numbers, clock)
    rows.refuse(
        (numbers >= _EPOCH) & (100 * numbers < numbers.max()),
        f"{key!r} is under a hundredth of the largest, as seconds among milliseconds would be; "
        "write the whole column in one unit",
    )
    codes, values = rows.columns[key]
    with suppress(pa.ArrowException):  # nanoseconds have more digits than a float
        numbers = np.append(pa.array(values).cast(pa.int64()), 0)[codes]
    return Times(numbers, clock)


def _forms(first: str) -> list[str]:
    """The formats that a column with this first cell could have, days or months first."""
    from pandas.tseries.api import guess_datetime_format

    plain, half_day = re.subn(r"(?i) ?[AP]M$", "", first)  # pandas often misses a 12-hour clock
    if re.match(r"\d{4}-\d\d?-\d", first) and not half_day:
        return [_ISO]
    with warnings.catch_warnings(action="ignore"):  # that the day is not where it was expected
        guesses = list(filter(None, (guess_datetime_format(plain, day) for day in (False, True))))
    if half_day:
        guesses = [guess.replace("%H", "%I") + end for guess in guesses for end in (" %p", "%p")]
    forms = dict.fromkeys([*guesses, _SERVERS, *_SHORT_YEARS])
    plausible = (form for form in forms if not re.match("%Y.?%d", form))
    return [form for form in plausible if not np.isnat(_parse(pa.array([first]), form)[0])]


def _parse(texts: pa.Array, form: str) -> Ints:
    """Each text's instant, or NaT. One with no zone is taken as it stands."""
    import pandas as pd

    times = pd.to_datetime(texts.to_pandas(), format=form, utc=True, errors="coerce", cache=False)
    return np.asarray(times.dt.tz_localize(None))
