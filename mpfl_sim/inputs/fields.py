"""What the network readers share: headings with units, values with units, and names."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import ClassVar, TypeVar

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.units import BitRate, Bytes, Quantity, Seconds

Q = TypeVar("Q", bound=Quantity)

_VALUE = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*([^\d.,]*)")
_EVERYDAY = re.compile(r"[0-9]{1,5}(\.[0-9]{1,6})?")  # in range, whatever its unit
_SPELLED = {"second": "s", "sec": "s", "msec": "ms", "millisecond": "ms", "milli": "ms"}
_SPELLED |= {"microsecond": "us", "usec": "us", "nanosecond": "ns", "minute": "min", "hour": "h", "day": "d"}
_BITS_OR_BYTES: dict[type[Quantity], str] = {BitRate: r"(?i)([kmgt]i?)?b(ps|[/_]s)", Bytes: r"(?i)([kmgt]i?)?b"}


def fold(name: str) -> str:
    """A name without its letter case, spacing and punctuation. "1-1" still differs from "11"."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<!\d) | (?!\d)", "", re.sub(r"[\W_]+", " ", text)) or text


class Exact(str):
    """A cell that a program stored as a number or a date, so that no comma or point in it is ambiguous."""


class Unsaved(str):
    """A formula's cell for which the workbook holds no value."""


class Names:
    """Finds the name that a user means, whatever its letter case and spacing."""

    def __init__(self, names: Iterable[str], what: str, ids: Mapping[str, str] | None = None) -> None:
        self._names = list(names)
        self._what = what
        self._exact = {**(ids or {}), **{name: name for name in self._names}}
        self._folded: dict[str, list[str]] = {}
        for name in self._names:
            self._folded.setdefault(fold(name), []).append(name)

    def find(self, name: str) -> str:
        if name in self._exact:
            return self._exact[name]
        matches = self._folded.get(fold(name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{quoted(name)} could be {' or '.join(map(quoted, matches))}. Write it exactly.")
        raise InputError(f"{quoted(name)} is not {self._what}. {suggest(name, self._names)}")


class Share(Quantity):
    noun = "share"
    units: ClassVar = {"fraction": Decimal(1)} | dict.fromkeys(("%", "percent", "pct"), Decimal("0.01"))
    shown = ("%",)
    examples = ("%", "fraction")


class QueueLength(Quantity):
    noun = "number of packets"
    units: ClassVar = dict.fromkeys(("packets", "pkts", "p"), Decimal(1))
    shown = ("packets",)
    examples = ("packets", "pkts")


class Kilometres(Quantity):
    noun = "length"
    units: ClassVar = {"km": Decimal(1), "m": Decimal("0.001")} | dict.fromkeys(("mi", "miles"), Decimal("1.609344"))
    shown = ("km",)
    examples = ("km", "m")


def words(heading: str) -> list[str]:
    """ "avgRtt (ms)" has three. A slash stays inside its word, as part of a unit."""
    return re.findall(r"[^\s_()\[\],.:-]+", re.sub(r"(?<=[A-Za-z][a-z])(?<![KMGT]i)(?=[A-Z])", " ", heading))


@cache
def _spelling(name: str) -> re.Pattern[str]:
    return re.compile(r"[\W_]*".join(name.split("_")), re.IGNORECASE)


def after(name: str, heading: str) -> str | None:
    """What follows a name that begins a heading. "Step Time (ms)" and "steptimems" have "ms" after step_time."""
    match = _spelling(name).match(heading := heading.strip())
    if not match:
        return None
    rest = heading[match.end() :]
    if rest.lower() in ("s", "d", "h") and not name.endswith("cy"):  # "delays" is a plural, and "latencys" is not
        return None
    return re.sub(r"(?i)^in[ _]+", "", re.sub(r"[()\[\]]", " ", rest).strip(" _-,:/.*"))


def is_unit(text: str, kind: type[Quantity]) -> bool:
    """Whether this is meant as a unit of the kind, even one that leaves bits or bytes open."""
    return bool(find_unit(text, kind) or (kind in _BITS_OR_BYTES and re.fullmatch(_BITS_OR_BYTES[kind], text)))


def unit_in(text: str, kind: type[Quantity], names: Iterable[str] = (), prose: bool = False) -> str | None:
    """The unit that a heading states, as `kind` spells it. One that leaves bits or bytes open is left as written.

    It follows one of the column's `names`, or else is the last among the words. In `prose`, such as a title or a
    site's name, any word may be a place, so the unit must be set off.
    """
    rests = (after(name, text) or "" for name in names)
    for word in _set_off(text) if prose else chain(rests, _runs_of_words(text)):
        if is_unit(word, kind):
            unit = find_unit(word, kind) or word
            if not prose or kind.units[unit] <= 1:  # there, "(min)" is a minimum
                return unit
    return None


def _runs_of_words(heading: str) -> Iterator[str]:
    """Up to three together, as in "Mbit per s", from the last."""
    found = words(heading)
    for end in range(len(found), 0, -1):
        for start in range(max(end - 3, 0), end):
            text = "_".join(found[start:end])
            # "min_rtt", "us_east" and "b_side" hold no unit.
            a_word = end < len(found) and (text.lower() in ("min", "h", "d", "b") or (not start and len(text) < 3))
            if text == "ms" or not a_word:
                yield text


def _set_off(text: str) -> Iterator[str]:
    """As in "RTT (s)", "RTT / s", "rtt_ms" or "times in seconds". "(US)" and "in us east" are places."""
    for bracketed, phrased, more in re.findall(r"[(\[]([^()\[\]]+)[)\]]|(?:\b[iI][nN] |_| / )([\w-]+)(?=( \w)?)", text):
        word = bracketed or phrased
        if word != "US" and not (word == "us" and more):
            yield word


def find_unit(text: str, kind: type[Quantity]) -> str | None:
    """The unit as `kind` spells it. Letter case is forgiven unless it is all that tells bits from bytes."""
    if text in kind.units:
        return text
    text = unicodedata.normalize("NFKC", text).strip()
    if kind is BitRate:
        text = re.sub(r"(?i)(?:[ _-]*(?:/|per)[ _-]*|[ _-]+)(s)(?:ec(?:ond)?)?$", r"/\1", text)
    if text in kind.units:
        return text
    lower = text.lower()
    if kind is Seconds:
        return lower if lower in kind.units else _SPELLED.get(lower.removesuffix("s"))
    if kind not in _BITS_OR_BYTES:
        return lower if lower in kind.units else None
    spelled = re.fullmatch(r"([kmgt]i?)?(bit|byte)s?(/s|ps)?", lower)
    if not spelled or bool(spelled[3]) != (kind is BitRate):
        return None
    size = (spelled[1] or "").capitalize() + {"bit": "bit", "byte": "B"}[spelled[2]]
    return f"{size}/s" if kind is BitRate else size


def read_unit(text: str, kind: type[Quantity]) -> str:
    unit = find_unit(text, kind)
    if unit is None:
        forms = " or ".join(map(quoted, kind.examples))
        if is_unit(text, kind):
            raise InputError(f"{quoted(text)} could mean bits or bytes. Write a unit such as {forms}.")
        raise InputError(f"{quoted(text)} is not a clear unit for a {kind.noun}. Write one such as {forms}.")
    return unit


def read_quantity(value: object, kind: type[Q], unit: str | None, remedy: str) -> Q:
    """A value in its own unit, or else in `unit`. `remedy` says where a missing unit can be given."""
    if unit in kind.units and _EVERYDAY.fullmatch(text := str(value)):  # a trace may have a million of these
        return kind(Decimal(text) * kind.units[unit])
    match = _VALUE.fullmatch(str(value).strip())
    if not match:
        return kind.parse(value)
    if match[2]:
        unit = read_unit(match[2], kind)
    if not unit and float(match[1]):
        raise InputError(f"{quoted(match[1])} has no unit. {remedy}")
    return kind.parse(f"{match[1]} {unit or ''}".strip())


def is_workbook(file: InputFile) -> bool:
    """Whether it begins as .xlsx or the older .xls does."""
    return file.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
