"""What the attributes of a graph's nodes say: a site's name and its place on Earth."""

import math
from typing import Any

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.inputs.fields import fold
from mpfl_sim.inputs.graph_formats import Attributes
from mpfl_sim.inputs.tables import is_blank

Position = tuple[float, float]  # latitude and longitude, in degrees


def _float(value: Any) -> float:
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def read_label(attributes: Attributes) -> str:
    named = {fold(key): " ".join(str(value).split()) for key, value in attributes.items() if value is not None}
    return named.get("label") or named.get("name") or ""


def read_position(attributes: Attributes) -> Position | None:
    given = {fold(key): value for key, value in attributes.items() if not is_blank(str(value).strip())}
    latitude = next((given[key] for key in ("latitude", "lat") if key in given), None)
    longitude = next((given[key] for key in ("longitude", "lon", "long", "lng") if key in given), None)
    if latitude is None or longitude is None:
        return None
    position = _float(latitude), _float(longitude)
    if not _on_earth(position):
        raise InputError(
            f"latitude {quoted(latitude)} and longitude {quoted(longitude)} are not a place on Earth. "
            "Give decimal degrees, within ±90 and ±180."
        )
    return position


def read_pos(attributes: Attributes) -> Position | None:
    """`pos`, which has the longitude first."""
    pos = attributes.get("pos")
    return (_float(pos[1]), _float(pos[0])) if isinstance(pos, list | tuple) and len(pos) == 2 else None


def is_map(positions: list[Position]) -> bool:
    """Whether `pos` holds degrees. Drawings keep pixels there, and networkx's layouts numbers within ±1."""
    return all(map(_on_earth, positions)) and any(max(map(abs, place)) > 1.001 for place in positions)


def _on_earth(position: Position) -> bool:
    return abs(position[0]) <= 90 and abs(position[1]) <= 180
