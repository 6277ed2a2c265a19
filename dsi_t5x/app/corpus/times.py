"""A column of times, as values that can be sorted."""

import contextlib
import datetime
import math
import re
import warnings
from collections.abc import Mapping

import dateutil.parser

from dsi_t5x.app.corpus import fields
from dsi_t5x.errors import DsiError

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[-/. ]+(\d\d?)[-/., ]+\d{4}")
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3)
"""A date that lacks a part comes out differently under each."""


def read_times(places: Mapping[str, str]) -> dict[str, float]:
    """Turns each time as it is written into a number. `places` says where each first stands.

    `01/02/2024` is read only if another date, such as `13/02/2024`, shows which part is the day.
    """
    pairs = {text: pair for text in places if (pair := _DAY_AND_MONTH.search(text))}
    days = {part for pair in pairs.values() for part in (1, 2) if int(pair[part]) > 12}
    times, kinds = {}, set()
    for text, place in places.items():
        if len(days) != 1 and (pair := pairs.get(text)) and int(pair[1]) != int(pair[2]):
            raise DsiError(
                f"{place}: the time {text!r:.40} is not clear, since the day or the month may "
                "come first; write dates with the year first, as in 2024-01-31"
            )
        time, may_be_thousands = fields.to_number(text), re.fullmatch(r"\d{1,3},\d{3}", text)
        kinds.add(is_number := math.isfinite(time) and not may_be_thousands)
        times[text] = time if is_number else _date(place, text, text in pairs and days == {1})
        if len(kinds) > 1:
            raise DsiError(f"{place}: the times mix dates and numbers; write them all alike")
    return times


def _date(place: str, text: str, is_day_first: bool) -> float:
    """Reads a date, which must have a day, a month and a whole year."""
    with contextlib.suppress(ValueError):  # For ISO dates, this is far quicker.
        return _seconds(datetime.datetime.fromisoformat(text))
    with contextlib.suppress(ValueError, ArithmeticError, Warning):
        with warnings.catch_warnings(action="error"):  # An unknown zone is only warned of.
            (date,) = {
                dateutil.parser.parse(text, dayfirst=is_day_first, default=default)
                for default in _DEFAULTS
            }
        if str(date.year) in text:
            return _seconds(date)
    raise DsiError(
        f"{place}: the time {text!r:.40} is not clear; write a number, or a date such as "
        "2024-01-31 or 2024-01-31 17:05"
    )


def _seconds(date: datetime.datetime) -> float:
    return date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp()
