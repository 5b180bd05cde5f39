"""A range of values to try: `1..8`, `1 ms..100 ms:5`, or `1 ms..100 ms:5:log`."""

import math
import re
from typing import Any

from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.units import BitRate, Bytes, Seconds

MAX_VALUES = 20_000
_END = r"([+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*([^\s\d.:,]*)"
_RANGE = re.compile(rf"{_END}\s*\.\.\s*{_END}\s*(?::(.*))?")
_DIGITS = 7
# The keys that count something. Between whole ends, any other key may take fractions.
_COUNTS = re.compile(
    r"(steps|count|players|dim|batch|samples|rounds|trials|seed|bits|staleness|refresh|queue)(\W+\d+]?)?$"
)


def read_range(
    key: str, text: str, most: int = MAX_VALUES, remedy: str = "Take fewer, as in 1..100000:6:log."
) -> list[Any] | None:
    """The values, with both ends among them. None if the text is not a range. `remedy` is for too many."""
    if not (match := _RANGE.fullmatch(text.strip())):
        return None

    def refuse(problem: str) -> InputError:
        return InputError(f"{quoted(text)} {problem}", printable(key))

    low, low_unit, high, high_unit, options = match.groups()
    # One unit may stand for both, as in 1..100 ms.
    ends, units = [float(low), float(high)], [low_unit or high_unit, high_unit or low_unit]
    kind = next((kind for kind in (Seconds, Bytes, BitRate) if set(units) <= kind.units.keys()), None)
    if kind:
        ends = [end * float(kind.units[unit]) for end, unit in zip(ends, units, strict=True)]
    elif units[0] != units[1] or units[0] not in ("", "%"):
        raise refuse("has ends that are not of one kind. Give two numbers, times, sizes or rates.")
    if not all(map(math.isfinite, ends)):
        raise refuse("has an end that is out of range. Check the numbers.")
    whole = not units[0] and all(end.is_integer() for end in ends)
    if options is None and not whole:
        raise refuse(f"does not say how many values to take. Add that, as in {printable(text.strip())}:5.")
    count, log = int(abs(ends[1] - ends[0])) + 1, False
    if options is not None:
        if not (given := re.fullmatch(r"\s*(\d{1,18})\s*(:\s*log\s*)?", options)) or int(given[1]) < 2:
            raise refuse("should end in a count of 2 or more, as in 1..100:5 or 1..100:5:log.")
        count, log = int(given[1]), bool(given[2])
    if count > most:
        raise refuse(f"has over {most:,} values. {remedy}")
    if log and min(ends) <= 0:
        raise refuse("has an end that is not above 0, which no logarithm reaches. Raise it, or remove :log.")

    numbers = _spaced(ends[0], ends[1], count, log)
    values: list[Any]
    if kind or units[0]:
        values = [str(kind(f"{number:.15g}")) if kind else f"{number:.15g}%" for number in numbers]
    elif whole and (_COUNTS.search(key) or all(number.is_integer() for number in numbers)):
        values = [round(number) for number in numbers]
    else:
        values = list(numbers)
    return list(dict.fromkeys(values))


def _spaced(first: float, last: float, count: int, log: bool) -> list[float]:
    """Those between the ends are rounded, so that a table can show them, but never so far that two meet."""
    shares = (place / (count - 1) for place in range(1, count - 1))
    inner = [first ** (1 - share) * last**share if log else first + (last - first) * share for share in shares]
    closeness = max(abs(first), abs(last)) * count / (abs(last - first) or math.inf)
    digits = min(max(_DIGITS, 3 + math.ceil(math.log10(closeness or 1))), 15)
    return [first, *(float(f"{number:.{digits}g}") for number in inner), last]
