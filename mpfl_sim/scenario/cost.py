"""The `[cost]` table, and the prices that it gives each node."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainValidator

from mpfl_sim.base.errors import InputError, at_key, listed, printable, quoted
from mpfl_sim.spec import NonNegative, Spec

DEFAULT = "default"
_MOST = 1e100


def _read_price(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _MOST:
        raise InputError(f"{quoted(value)} is not a price. Write a plain number of 0 or more, without quotes.")
    return float(value)


def _read_prices(value: Any) -> float | dict[str, float]:
    if not isinstance(value, Mapping):
        return _read_price(value)
    if not value:
        raise InputError('this table is empty. Write it as in { default = 0.02, "Sydney" = 0.11 }.')
    prices = {}
    for site, price in value.items():
        with at_key(printable(str(site))):
            prices[str(site)] = _read_price(price)
    return prices


def _read_currency(value: Any) -> str:
    text = value.strip() if isinstance(value, str) else ""
    if not 0 < len(text) <= 16 or not all(c.isalpha() or c == " " or unicodedata.category(c) == "Sc" for c in text):
        raise InputError(f'{quoted(value)} is not a currency. Write a code or a sign, such as "USD" or "€".')
    return text


_BySite = Annotated[float | dict[str, float], PlainValidator(_read_prices)]
_Watts = Annotated[NonNegative, Field(le=_MOST)]


@dataclass(frozen=True)
class Prices:
    per_byte: np.ndarray  # for each node, of what it sends
    per_second: np.ndarray  # for each player, of its computing

    def money(self, sent: np.ndarray, computing: np.ndarray) -> float:
        return float(self.per_byte @ sent[: len(self.per_byte)] + self.per_second @ computing)

    @property
    def free(self) -> bool:
        return not (self.per_byte.any() or self.per_second.any())


class CostSpec(Spec):
    currency: Annotated[str, PlainValidator(_read_currency)] | None = None
    per_gb: _BySite | None = None
    per_compute_hour: _BySite | None = None
    busy_watts: _Watts | None = None
    idle_watts: _Watts | None = None

    def prices(self, sites: Sequence[str], players: int, find: Callable[[str], str]) -> Prices | None:
        """`sites` are the nodes'. `find` gives the site that a name stands for."""
        if self.per_gb is None and self.per_compute_hour is None:
            return None
        with at_key("per_gb"):
            per_gb = _at_sites(self.per_gb, sites, find)
        with at_key("per_compute_hour"):
            per_hour = _at_sites(self.per_compute_hour, sites[:players], find)
        return Prices(per_gb / 1e9, per_hour / 3600)

    def energy_j(self, compute_s: float, player_s: float) -> float | None:
        """`player_s` is the elapsed time, summed over the players."""
        if (self.busy_watts, self.idle_watts) == (None, None):
            return None
        return (self.busy_watts or 0) * compute_s + (self.idle_watts or 0) * (player_s - compute_s)


def _at_sites(given: float | dict[str, float] | None, sites: Sequence[str], find: Callable[[str], str]) -> np.ndarray:
    if not isinstance(given, dict):
        return np.full(len(sites), given or 0.0)
    prices: dict[str, float] = {}
    for name in (name for name in given if name != DEFAULT):
        with at_key(printable(name)):
            if (site := find(name)) in prices:
                raise InputError(f"{quoted(site)} has a price already, under another spelling. Keep one.")
            prices[site] = given[name]
    if DEFAULT not in given and (missing := [site for site in dict.fromkeys(sites) if site not in prices]):
        raise InputError(f"there is no price for {listed(missing)}. Add one for each, or a default.")
    return np.array([prices[site] if site in prices else given[DEFAULT] for site in sites])
