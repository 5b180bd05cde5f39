"""Times, sizes and rates: read from text with a unit, and written for people."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import ClassVar, Self

from mpfl_sim.base.errors import InputError, quoted

_NUMBER_AND_UNIT = re.compile(r"([+-]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(.*)", re.DOTALL)
_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SECONDS = {"ns": "1e-9", "us": "1e-6", "μs": "1e-6", "ms": "1e-3"}
_SECONDS |= {"s": "1", "sec": "1", "min": "60", "h": "3600", "d": "86400"}
_SMALLEST, _LARGEST = 1e-15, 1e18


def _prefixed(spellings: dict[str, str]) -> dict[str, Decimal]:
    return {p + name: factor * Decimal(size) for p, factor in _PREFIXES.items() for name, size in spellings.items()}


class Quantity(float):
    """A float in the base unit of its dimension. `str` gives text that reads back to the same float."""

    noun: ClassVar[str]
    units: ClassVar[dict[str, Decimal]]
    shown: ClassVar[tuple[str, ...]]  # the units used in writing, largest first
    examples: ClassVar[tuple[str, str]]

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        text = str(value).replace("−", "-").strip()
        match = _NUMBER_AND_UNIT.fullmatch(text)
        if re.match(r"[+-]?\d+,\d", text):
            raise InputError(
                f"{quoted(value)} has a comma, which could mark decimals or thousands. "
                f"Use a decimal point and no separator: {cls._forms('1.5')}."
            )
        if not match:
            raise InputError(f"{quoted(value)} is not a {cls.noun}. Write {cls._forms('20')}.")
        # Only the unit is normalised: "10³" would become 103.
        number, unit = Decimal(match[1]), re.sub(r"\s*/\s*", "/", unicodedata.normalize("NFKC", match[2]))
        if re.match(r"[\d.,'’^*×-]", unit):
            raise InputError(f"{quoted(value)} is not one plain number and a unit. Write {cls._forms('1500')}.")
        if number < 0:
            raise InputError(f"{quoted(value)} is negative. Write {cls._forms(match[1][1:])}.")
        if not unit and number:
            raise InputError(f"{quoted(value)} has no unit. Write {cls._forms(match[1])}.")
        if unit and unit not in cls.units:
            raise InputError(f"{quoted(unit)} is not a clear unit for a {cls.noun}. Write {cls._forms(match[1])}.")
        result = cls(abs(number) * cls.units.get(unit, 1))
        if number and not _SMALLEST <= result <= _LARGEST:
            raise InputError(f"{quoted(value)} is out of range for a {cls.noun}. Check the number and unit.")
        return result

    @classmethod
    def _forms(cls, number: str) -> str:
        return " or ".join(f'"{number} {unit}"' for unit in cls.examples)

    def _unit(self) -> str:
        return next((unit for unit in self.shown if self >= float(self.units[unit])), self.shown[-1])

    def __str__(self) -> str:
        unit = self._unit()
        return f"{(Decimal(float.__repr__(self)) / self.units[unit]).normalize():f} {unit}"

    def human(self) -> str:
        """Three significant digits, in the unit that suits."""
        rounded = type(self)(f"{float(self):.3g}")
        return str(rounded)


class Seconds(Quantity):
    noun = "time"
    units: ClassVar = {name: Decimal(size) for name, size in _SECONDS.items()}
    shown = ("s", "ms", "us", "ns")
    examples = ("ms", "s")

    def _unit(self) -> str:
        return super()._unit() if self else "s"

    def human(self) -> str:
        if self < 59.95:
            return super().human()
        for large, small in (("d", "h"), ("h", "min"), ("min", "s")):
            whole, rest = divmod(round(self / int(self.units[small])), int(self.units[large] / self.units[small]))
            if whole and self >= 0.999 * int(self.units[large]):
                break
        return f"{whole:,} {large} {rest} {small}" if rest else f"{whole:,} {large}"


class Bytes(Quantity):
    noun = "size"
    units = _prefixed({"B": "1", "byte": "1", "bytes": "1", "bit": "0.125"})
    shown = ("TB", "GB", "MB", "kB", "B")
    examples = ("kB", "MB")


class BitRate(Quantity):
    """Bits a second. `"unlimited"` reads as infinity."""

    noun = "rate"
    units = _prefixed({"bit/s": "1", "bits/s": "1", "b/s": "1", "bps": "1", "B/s": "8", "Bps": "8"})
    units |= {"mbps": units["Mbps"], "gbps": units["Gbps"], "mbit/s": units["Mbps"], "gbit/s": units["Gbps"]}
    shown = ("Tbit/s", "Gbit/s", "Mbit/s", "kbit/s", "bit/s")
    examples = ("Mbit/s", "MB/s")

    @classmethod
    def parse(cls, value: object) -> Self:
        if str(value).strip().casefold() == "unlimited":
            return cls(math.inf)
        return super().parse(value)

    def __str__(self) -> str:
        return "unlimited" if math.isinf(self) else super().__str__()


def short(number: float) -> str:
    """A plain number to three digits, as in `1e-4` or `0.0178`."""
    if number and math.isfinite(number) and not 0.01 <= abs(number) < 1e5:
        mantissa, exponent = f"{number:.2e}".split("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    return f"{float(f'{number:.3g}'):,g}"


def near_one(number: float) -> str:
    """Six digits, or `1 + 3e-9` where those would hide on which side of 1 it lies."""
    return f"1 {'+' if number > 1 else '−'} {short(abs(number - 1))}" if 0 < abs(number - 1) < 1e-5 else f"{number:.6g}"
