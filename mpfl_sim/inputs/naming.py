"""The one way to name a column or a unit: `columns`, `units` and `sheet`, or else a heading that is our own key."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from mpfl_sim.base.errors import InputError, at_key, printable, quoted, suggest
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Bytes, Quantity, Seconds
from mpfl_sim.inputs.fields import QueueLength, after, is_unit, read_quantity, read_unit, unit_in
from mpfl_sim.inputs.unread import ROUND_TRIP
from mpfl_sim.spec import Name, Spec, read_name, read_queue


@dataclass(frozen=True)
class Field:
    """What a key holds."""

    kind: type[Quantity] | None = None  # None for text
    aliases: tuple[str, ...] = ()  # headings that stand for the key as its own name does
    bare: str | None = None  # the unit where nothing states one
    check: Callable[[Any], Any] = lambda value: value  # refuses or converts each value
    required: bool = False  # a column with no blanks
    others: tuple[str, ...] = ()  # other programs' headings, best first, which count only where ours are absent
    may_fail: bool = False  # whether a negative number or "timeout" is a blank


Fields = Mapping[str, Field]
_CLIENTS = ("client", "participant", "party", "worker", "device", "node", "partition", "silo", "user")
CLIENT_HEADINGS = (
    *(f"{word}_{number}" for number in ("id", "idx", "index", "number", "num", "no") for word in _CLIENTS),
    *("cid", "site_id", "client_name", *_CLIENTS),
)
QUEUE = Field(QueueLength, bare="packets", check=lambda packets: read_queue(float(packets)))


class ByKey(dict[str, Any]):
    """Hashable, so that what was read from a file can be cached."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Naming(NamedTuple):
    columns: Mapping[str, str | int] = ByKey()  # a heading, or a number counted from 1
    units: Mapping[str, str] = ByKey()
    sheet: str | None = None

    def check(self, fields: Fields) -> None:
        """Refuse a key that this kind of file lacks, and a unit that does not fit its key."""
        measures = {key: field.kind for key, field in fields.items() if field.kind}
        for table, given, known in (("columns", self.columns, fields), ("units", self.units, measures)):
            for key in given:
                if key not in known:
                    hint = suggest(key, known) if known else "Remove it."
                    raise InputError(f"unknown key. {hint}", printable(f"{table}.{key}"))
        for key, unit in self.units.items():
            with at_key(f"units.{key}"):
                read_unit(unit, measures[key])


def _by_key(read: Callable[[Any], Any], example: str) -> Any:
    def read_all(table: Any) -> ByKey | None:
        if not isinstance(table, Mapping):
            raise InputError(f"{quoted(table)} should be a table by our keys, as in {example}.")
        found = ByKey()
        for key, value in table.items():
            with at_key(printable(str(key))):
                found[str(key)] = read(value)
        return found or None

    return PlainValidator(read_all)


def _read_column(value: Any) -> str | int:
    if (isinstance(value, str) and value.strip()) or (type(value) is int and value > 0):
        return value
    raise InputError(f"{quoted(value)} is not a column. Give its heading in quotes, or its number, counted from 1.")


class NamesColumns(Spec):
    """The keys that stand beside one that names a file."""

    columns: Annotated[Any, _by_key(_read_column, '{ latency = "delay" }')] = None
    units: Annotated[Any, _by_key(read_name, '{ latency = "ms" }')] = None
    sheet: Name | None = None

    @property
    def naming(self) -> Naming:
        return Naming(self.columns or ByKey(), self.units or ByKey(), self.sheet)

    def check_naming(self, fields: Fields | None, file_key: str) -> None:
        """`fields` is None where no file is named."""
        for key in NamesColumns.model_fields:
            if fields is None and getattr(self, key) is not None:
                raise InputError(f"this describes a file. Set {file_key}, or remove this.", key)
        self.naming.check(fields or {})


def own_key(heading: str, fields: Fields) -> str | None:
    """The key whose name is the whole heading, but for a unit."""
    named = (key for key, field in fields.items() for name in (key, *field.aliases) if _is(heading, name, key, field))
    return next(named, None)


def other_key(heading: str, fields: Fields) -> tuple[str, int] | None:
    """The key that has the heading among its `others`, and its place there."""
    names = ((key, rank, name) for key, field in fields.items() for rank, name in enumerate(field.others))
    return next(((key, rank) for key, rank, name in names if _is(heading, name, key, fields[key])), None)


def _is(heading: str, name: str, key: str, field: Field) -> bool:
    rest = after(name, heading) if heading[:1].lower() in (name[0], " ") else None
    return rest == "" or bool(rest and field.kind and is_unit(rest, field.kind) and _without_minimum(rest, key))


def _without_minimum(heading: str, key: str) -> str:
    """No latency is measured in minutes."""
    return re.sub(r"(?i)(?<![a-z])min(?![a-z])", "", heading) if key.endswith(("latency", "rtt")) else heading


def heading_unit(heading: str, key: str, field: Field) -> str | None:
    names = (key, *field.aliases, *field.others)
    return unit_in(_without_minimum(heading, key), field.kind, names) if field.kind else None


class Column:
    """A heading that gives a key. A value's unit is its own, or else from `units`, the heading or the field."""

    def __init__(self, key: str, field: Field, heading: str, naming: Naming) -> None:
        self.key, self.field, self.heading = key, field, heading
        self.warnings: list[Note] = []
        self.unit = self.stated = None  # `stated` leaves the field's own unit out
        if not field.kind:
            return
        self.stated = written = heading_unit(heading, key, field)
        if key in naming.units:
            self.stated, sizes = read_unit(naming.units[key], field.kind), field.kind.units
            if written in sizes and sizes[written] != sizes[self.stated]:
                self._warn("file-unit-overridden", f"is read in {self.stated}, as units.{key} says.")
        elif written and field.kind is BitRate and re.fullmatch("[KMGT]?BPS", written) and heading.isupper():
            self.stated = written[:-3] + "bit/s"
            self._warn(
                "file-bits-or-bytes", f"could mean bits or bytes, and is read in {self.stated}. Set units.{key}."
            )
        elif not written and field.kind is QueueLength and (unit_in(heading, Bytes) or unit_in(heading, Seconds)):
            raise InputError(f"{quoted(heading)} is not in packets. Give the queues as numbers of packets.")
        self.unit = self.stated or field.bare
        if key == "latency" and ROUND_TRIP.search(heading):
            self._warn(
                "file-one-way", "is read as a one-way latency. If it is a round trip, name it as rtt in columns."
            )

    def _warn(self, code: str, text: str) -> None:
        self.warnings.append(Note(code, f"{quoted(self.heading)} {text}"))

    def read(self, value: Any) -> Any:
        kind, unit = self.field.kind, self.unit
        if not kind:
            return self.field.check(value)
        return self.field.check(read_quantity(value, kind, unit if unit in kind.units else None, self._remedy))

    @cached_property
    def _remedy(self) -> str:
        """For a number with no clear unit. Nothing tells which it is, so none is put forward."""
        assert self.field.kind
        (one, other), cause = self.field.kind.examples, "Put one in the cell or the heading, or set"
        if self.unit:
            prefix, per = re.split("(?i)b", self.unit)[0].capitalize(), "/s" if self.field.kind is BitRate else ""
            one, other = f"{prefix}B{per}", f"{prefix}bit{per}"
            cause = f"{quoted(self.unit)} could mean bits or bytes. Set"
        return f'{cause} units = {{ {self.key} = "…" }}, such as "{one}" or "{other}".'
