"""JSON: one document or several in a row, and the rows that they hold."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.fields import is_workbook

KEY = "key"  # the heading of the keys, where rows are keyed. Those of the next level are under "key 2"
_MOST_HEADINGS = 200
_ASIDE = r"(?:\s|(?://|# |```)[^\n]*+)*+"  # comments, and the fences of Markdown
_NEXT = re.compile(rf"{_ASIDE}\S")
_OPENING = re.compile(rf'{_ASIDE}(\{{|\[\s*[\[\]{{"\d])')

Pairs = list[tuple[str, Any]]
Record = dict[str, Any]


def is_json(file: InputFile) -> bool:
    if is_workbook(file):
        return False
    return bool(_OPENING.match(file.text)) or file.name.lower().endswith(".json")


def _without_repeats(pairs: Pairs) -> Record:
    table: Record = {}
    for key, value in pairs:
        if table.setdefault(key, value) is not value and table[key] != value:
            raise InputError(f"the key {quoted(key)} is given twice with different values. Keep one.")
    return table


def read_documents(
    text: str, start: re.Pattern[str] = _NEXT, hook: Callable[[Pairs], Record] = _without_repeats
) -> dict[int, Any]:
    """Each document by the line on which it begins, where `start` matches up to its first character."""
    documents: dict[int, Any] = {}
    decoder, line, counted_to, end = json.JSONDecoder(object_pairs_hook=hook), 1, 0, 0
    try:
        while found := start.match(text, end):
            # Documents that share a line take the next numbers.
            line += max(text.count("\n", counted_to, found.end()), bool(documents))
            counted_to = found.end()
            documents[line], end = decoder.raw_decode(text, counted_to - 1)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(
            f"this is not valid JSON ({error.msg.removesuffix(' at')}). Correct it, or export it again.",
            f"line {error.lineno}, column {error.colno}",
        ) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply or has an endless number. Export it again.") from None
    return documents


def read_object(file: InputFile) -> Record | None:
    """The file's JSON, if that is a single object."""
    documents = list(read_documents(file.text).values()) if is_json(file) else []
    return documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else None


def as_rows(document: Any, is_heading: Callable[[str], Any]) -> list[list[Any]]:
    """The headings, which a list of lists lacks, and then the rows."""
    try:
        entries = _entries(document, is_heading) if isinstance(document, dict) else document
        kinds = {type(entry) for entry in entries} if isinstance(entries, list) else set()
        if kinds == {list}:
            return [[], *entries]
        if kinds == {dict}:
            records = [dict(_flat(entry)) for entry in entries]
            headings = list(dict.fromkeys(key for record in records for key in record))
            return [headings, *([record.get(key) for key in headings] for record in records)]
    except RecursionError:
        raise InputError("the JSON is nested too deeply. Export it again.") from None
    raise InputError('this JSON holds no rows. Write an object for each, as in [{"heading": 1}, {"heading": 2}].')


def _entries(document: Record, is_heading: Callable[[str], Any]) -> list[Any]:
    values, headed = list(document.values()), any(map(is_heading, islice(document, _MOST_HEADINGS)))
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):  # as pandas splits a table
        return [document["columns"], *document["data"]]
    tables = [value for value in values if _holds_rows(value)]
    lists = [table for table in tables if isinstance(table, list)]
    if len(lists) == 1 or (len(tables) == 1 and not headed):  # beside facts about them
        (table,) = lists or tables
        return table if isinstance(table, list) else _entries(table, is_heading)
    if not tables and (columns := {key: value for key, value in document.items() if isinstance(value, list)}):
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError("the JSON's lists differ in length, so they are not columns. Write null for a blank.")
        if headed:
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return [[key, *row] for key, row in columns.items()]
    if not _holds_rows(document):
        if headed:
            return [document]
        return [{KEY: key, "value": value} for key, value in document.items()]
    if not lists and headed and not any(map(is_heading, islice(values[0], _MOST_HEADINGS))):
        rows: dict[str, Record] = {}  # each column has a value for each key, as pandas saves by default
        for heading, column in document.items():
            for key, value in column.items():
                rows.setdefault(key, {})[heading] = value
        document = rows
    return list(_keyed(document, {}))


def _holds_rows(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and all(isinstance(item, dict) or _holds_rows(item) for item in value.values())
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict | list) for item in value)


def _keyed(value: Any, keys: Record) -> Iterator[Any]:
    if not _holds_rows(value):
        yield keys | value if isinstance(value, dict) else value
    elif isinstance(value, list):
        yield from (keys | row if isinstance(row, dict) else [*keys.values(), *row] for row in value)
    else:
        for key, item in value.items():
            yield from _keyed(item, keys | {f"{KEY} {len(keys) + 1}" if keys else KEY: key})


def _flat(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
