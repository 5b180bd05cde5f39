"""Links between sites, from a graph's attributes or an edge list's columns, and their two directions."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any

from mpfl_sim.base.errors import InputError, at_key, counted, listed, name_link, printable, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Seconds
from mpfl_sim.inputs.columns import Table
from mpfl_sim.inputs.fields import Kilometres, Names, fold
from mpfl_sim.inputs.naming import QUEUE, Column, Field, Naming, own_key
from mpfl_sim.inputs.tables import Cells, Row, is_blank, is_number, is_summary
from mpfl_sim.inputs.unread import ANYTHING, Unread, could_stand_for
from mpfl_sim.spec import read_rate

END_FIELDS = {
    "source": Field(aliases=("src", "from"), required=True),
    "target": Field(aliases=("dst", "to", "dest", "destination"), required=True),
}
_ARROW, _DASH = re.compile(r"<[-=]+>|[-=]+>|[↔→⇄⟷]"), re.compile(r" (?:-+|to) |[–—]")
_RATES = ("capacity", "bw", "rate", "data_rate", "speed", "link_speed", "link_speed_raw")
LINK_FIELDS = {
    "latency": Field(Seconds, ("delay", "link_latency", "link_delay", "propagation_delay", "one_way_latency")),
    "rtt": Field(Seconds, ("round_trip", "round_trip_time"), "ms"),
    "length": Field(Kilometres, ("distance", "dist")),
    "bandwidth": Field(BitRate, _RATES, check=read_rate),
    "reverse_latency": Field(Seconds),
    "reverse_bandwidth": Field(BitRate, check=read_rate),
    "queue": QUEUE,
}
# The units that the Topology Zoo, topohub and the cross-silo topologies of Marfoq et al. leave unsaid.
_CONVENTIONS = {"linkspeedraw": "bit/s", "capacity": "bit/s", "distance": "km", "dist": "km"}
_LEAST_CAPACITY = 1e6  # a bare `capacity` below this is more likely in Mbit/s or Gbit/s than in bit/s
_STRUCTURE = {"id", "key", "source", "target", "directed"}

Values = dict[str, Any]  # by the keys of `LINK_FIELDS`


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    latency_s: float | None = None
    length_km: float | None = None
    bandwidth_bps: float | None = None
    queue: int | None = None
    one_way: bool = False  # then another edge gives the way back


def edges_of(source: str, target: str, values: Values) -> list[Edge]:
    """One edge for both directions, or one for each where a reverse value is given."""
    latency = values["rtt"] / 2 if "rtt" in values and "latency" not in values else values.get("latency")
    edge = Edge(source, target, latency, values.get("length"), values.get("bandwidth"), values.get("queue"))
    if not values.keys() & {"reverse_latency", "reverse_bandwidth"}:
        return [edge]
    back = {"latency_s": values.get("reverse_latency", latency)}
    back |= {"bandwidth_bps": values.get("reverse_bandwidth", edge.bandwidth_bps)}
    return [replace(edge, one_way=True), replace(edge, source=target, target=source, one_way=True, **back)]


def pair_directions(edges: list[Edge], arcs: Iterable[int], notes: list[str], warnings: list[Note]) -> None:
    """Pair the edges at the places `arcs`, which have a direction. What one lacks, it takes from the other."""
    ways: dict[tuple[str, str], list[int]] = {}
    for place in arcs:
        ways.setdefault((edges[place].source, edges[place].target), []).append(place)
    given, lone, uneven = list(edges), 0, []
    for (a, b), places in ways.items():
        if not (backs := ways.get((b, a))):
            lone += len(places)
            continue
        if len(places) > len(backs):
            uneven.append(name_link(a, b))
        for number, place in enumerate(places):
            own, back = given[place], given[backs[min(number, len(backs) - 1)]]
            timed = back if own.latency_s is None and own.length_km is None else own
            rate, queue = own.bandwidth_bps or back.bandwidth_bps, own.queue or back.queue
            edges[place] = replace(timed, source=a, target=b, bandwidth_bps=rate, queue=queue, one_way=True)
    if ways:
        notes.append("The links are directed: A to B and B to A are the two directions of one.")
    if lone:
        notes.append(f"Traffic goes both ways on {counted(lone, 'arc')} with no reverse.")
    if uneven:
        text = (
            f"The {uneven[0]} is listed more often in one direction than in the other, and each direction adds up "
            "only its own. If they are parallel links, write them all the same way round."
        )
        warnings.append(Note("file-uneven-directions", text))


def split_ends(cells: Cells, naming: Naming) -> Cells:
    """The same rows, with a column of cells such as "Oslo <-> Lima" as a source and a target."""
    if naming.columns.keys() & END_FIELDS or any(isinstance(name, int) for name in naming.columns.values()):
        return cells
    headings = [cell for row in cells.rows[:5] for cell in row.cells[:100]]
    if any(own_key(cell, END_FIELDS) for cell in headings):
        return cells
    # A matrix's sites may have dashes in their names.
    listing = naming.columns or any(own_key(cell, LINK_FIELDS) for cell in headings)
    data = (
        row for row in reversed(cells.rows) if any(map(is_number, row.cells)) and not any(map(is_summary, row.cells))
    )
    sample = next(data, cells.rows[-1])
    for joint in (_ARROW, _DASH) if listing else (_ARROW,):
        for place in (k for k, cell in enumerate(sample.cells) if joint.search(cell)):
            parts = [[end.strip() for end in joint.split("".join(row.cells[place : place + 1]))] for row in cells.rows]
            start = next((k for k, ends in enumerate(parts) if len(ends) == 2 and cells.rows[k].cells[1:]), 0)
            rows = list(cells.rows)
            header = max((k for k in range(start) if any(parts[k])), default=-1)
            for k in range(max(header, 0), len(rows)):
                ends, (line, row) = list(END_FIELDS) if k == header else parts[k], rows[k]
                if len(ends) > 2:
                    problem = f"{quoted(row[place])} is not two sites. Give them in the columns source and target."
                    raise InputError(problem, cells.place(line))
                if row[1:]:
                    rows[k] = Row(line, (*row[:place], *[*ends, ""][:2], *row[place + 1 :]))
            return replace(cells, rows=tuple(rows))
    return cells


def read_ends(table: Table) -> list[tuple[str, str]]:
    """Each row's two sites. Names that differ only in case, spacing or punctuation are one, as first written."""
    rows = list(zip(table.values("source"), table.values("target"), strict=True))
    first: dict[str, str] = {}
    site = {name: first.setdefault(fold(name), name) for name in dict.fromkeys(chain.from_iterable(rows))}
    if others := [name for name in site if site[name] != name]:
        same = listed(site[name] for name in others)
        text = f"{listed(others)} and {same} are taken to be the same. Spell each site in one way."
        table.warnings.append(Note("file-site-spellings", text))
    return [(site[a], site[b]) for a, b in rows]


def link_fields(naming: Naming) -> dict[str, Field]:
    """A round trip or a length that the scenario names beats a latency that it does not."""
    order = ("latency", "rtt", "length")
    first = next((place for place, key in enumerate(order) if key in naming.columns), 0)
    return {key: field for key, field in LINK_FIELDS.items() if key not in order[:first]}


def gaps(values: Values, keys: frozenset[str]) -> frozenset[str]:
    """Those of these keys for which a link falls back on a default. No link has a loss of its own."""
    timed = values.keys() & {"latency", "rtt"} or ("length" in values and keys == ANYTHING)
    return keys & ({"loss", "bandwidth", "queue", *(() if timed else ("latency", "length"))} - values.keys())


class AttributeReader:
    """Reads the links of a graph, whose attributes may differ from one to the next."""

    def __init__(self, attributes: Iterable[str], naming: Naming) -> None:
        self._naming, self._fields = naming, link_fields(naming)
        self._used: Counter[Column] = Counter()
        self._seen: dict[str, None] = {}
        self._unread: dict[str, set[str]] = {}
        self._rivals: dict[str, None] = {}
        self._mapped: dict[str, str] = {}
        known = Names(attributes, "an attribute of the links")
        for key, name in naming.columns.items():
            with at_key(f"columns.{key}"):
                if isinstance(name, int):
                    raise InputError("a graph's attributes have no numbers. Give the name of one, in quotes.")
                if key not in END_FIELDS:
                    self._mapped[known.find(name)] = key
        self._column, self._could_be = cache(self._find_column), cache(could_stand_for)

    def _find_column(self, attribute: str) -> Column | None:
        key = self._mapped.get(attribute) or own_key(attribute, self._fields)
        if not key or (key in self._naming.columns and attribute not in self._mapped):
            return None
        field = self._fields[key]
        usual = _CONVENTIONS.get(fold(attribute)) if own_key(attribute, self._fields) == key else None
        return Column(key, replace(field, bare=usual or field.bare), attribute, self._naming)

    def read(self, attributes: Mapping[str, Any]) -> Values:
        """Of each key, the first attribute that can be read. One that cannot is an error only if nothing stands in."""
        given = {name: text for name, value in attributes.items() if not is_blank(text := str(value).strip())}
        self._seen |= dict.fromkeys(given)
        values: Values = {}
        sources: dict[str, str] = {}
        errors: dict[str, str] = {}
        for name, text in given.items():
            if column := self._column(name):
                try:
                    value = _read_attribute(column, text)
                except InputError as error:
                    if column.key == "queue" and name not in self._mapped:  # such as "DropTail"
                        self._unread.setdefault(name, set()).add("queue")
                        continue
                    errors.setdefault(column.key, f"{printable(name)}: {error}")
                    continue
                if column.key not in values:
                    values[column.key], sources[column.key] = value, name
                    self._used[column] += 1
                elif not math.isclose(value, values[column.key]):
                    both = f"{quoted(sources[column.key])} and {quoted(name)} give different values of {column.key}"
                    self._rivals[f"{both}, and the first is read. Choose one in network.columns."] = None
        timed = values.keys() & {"latency", "rtt", "length"}
        for key, problem in errors.items():
            if key not in values and not (timed and key in ("rtt", "length")):
                raise InputError(problem)
        for name in given.keys() - _STRUCTURE:
            if not self._column(name):
                self._unread.setdefault(name, set()).update(gaps(values, self._could_be(name, (given[name],))))
        return values

    def finish(self, notes: list[str], warnings: list[Note]) -> list[Unread]:
        for key in self._naming.units.keys() - {column.key for column in self._used}:
            raise InputError(f"no link has a {key}. Name its attribute in columns, or remove this.", f"units.{key}")
        for column, links in self._used.items():
            how = f"in {column.unit}" if column.unit else "with the unit in each value"
            notes.append(f"The {column.key} of {counted(links, 'link')} is read from {quoted(column.heading)}, {how}.")
            warnings += column.warnings
        warnings += [Note("file-rival-attributes", text) for text in self._rivals]
        used = _STRUCTURE | {column.heading for column in self._used}
        if unused := [name for name in self._seen if name not in used]:
            notes.append(f"These attributes of the links are not used: {listed(unused)}.")
        return [Unread(name, frozenset(self._unread[name])) for name in self._seen if name in self._unread]


def _read_attribute(column: Column, text: str) -> Any:
    value = column.read(text)
    if column.heading.lower() == "capacity" and not column.stated and text[-1].isdigit() and value < _LEAST_CAPACITY:
        raise InputError(f'{quoted(text)} has no unit. Set units = {{ bandwidth = "Mbit/s" }}, or whichever it is.')
    return value
