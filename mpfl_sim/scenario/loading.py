"""Reading a scenario, from a file, a bundled name or a dictionary, and changing its keys."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mpfl_sim.base.documents import locate, map_leaves, read_toml, shallow
from mpfl_sim.base.errors import InputError, UnknownKey, in_source, printable, quoted, suggest
from mpfl_sim.base.files import InputFile, expanded, is_file
from mpfl_sim.base.migration import Earlier, upgrade_scenario
from mpfl_sim.base.store import check_copies, older_summary, own_files
from mpfl_sim.scenario.cost import DEFAULT
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.players import PlayersSpec
from mpfl_sim.scenario.saving import SavedScenario, upgrade_input
from mpfl_sim.scenario.schema import FAMILIES, Scenario, table_keys
from mpfl_sim.spec import FOLDER, is_list, to_document

Source = str | Path | Mapping[str, Any] | Scenario
UNSET = "unset"  # TOML has no None
_DEFERRED = ("sweep", "variants")


def load(source: Source, overrides: Mapping[str, Any] | None = None, *, game: Any = None) -> Scenario:
    """Read and check a scenario.

    `source` is a path, a bundled name, a dictionary shaped like the file, or a scenario already loaded.
    `overrides` maps dotted keys to new values, and None removes a key. `game` is a game of your own: an
    object with `dims`, `x0`, `equilibrium` and `gradient(player, joint_action)`.
    """
    changes = dict(overrides or {})
    if game is not None:
        changes |= {"game.kind": "python", "game.object": game}
    return Model.of(_read(source, changes)).scenario


def read(source: Source, overrides: Mapping[str, Any] | None = None, variant: str | None = None) -> Scenario:
    """For a study: `overrides` beat every variant. Only `Model` checks that the tables fit together."""
    pins = flatten(overrides or {})
    own: Any = {}
    if variant is not None:
        known = read_toml(path := locate(str(source))).get("variants")
        if not isinstance(known, dict) or not isinstance(own := known.get(variant), dict):
            choices = suggest(variant, known) if isinstance(known, dict) else "Add it under [variants]."
            raise InputError(f"there is no variant {quoted(variant)}. {choices}", "--variant", path.name)
    scenario = _read(source, merge(own, pins))
    scenario._pinned = merge(source._pinned if isinstance(source, Scenario) else {}, pins)
    return scenario


def variants_of(scenario: Scenario) -> dict[str, dict[str, Any]]:
    """Each one's changes to the scenario, such that they undo none of its overrides."""

    def beneath(own: dict[str, Any]) -> dict[str, Any]:
        def undone(pin: str) -> bool:
            table, _, key = pin.partition(".")
            kind = FAMILIES[table].kinds.get(str(own.get(f"{table}.kind"))) if table in FAMILIES else None
            return any(covers(outer, pin) for outer in own) or bool(kind and key in kind.model_fields)

        own = {key: value for key, value in own.items() if not any(covers(pin, key) for pin in scenario._pinned)}
        return own | {pin: value for pin, value in scenario._pinned.items() if undone(pin)}

    return {name: beneath(flatten(changes)) for name, changes in scenario.variants.items()}


def _read(source: Source, changes: Mapping[str, Any]) -> Scenario:
    if isinstance(source, Scenario):
        return override(source, changes) if changes else source
    if isinstance(source, Mapping):
        return _parse(_plain(shallow(source)), changes, "scenario", Path.cwd())
    path = locate(source)
    if not (document := read_toml(path)) and not changes:
        raise InputError("the file has no keys. Start from `mpfl-sim examples wan`.", source=printable(path.name))
    check_copies(path)
    earlier = None
    if (summary := older_summary(path.parent)) and path.name in own_files(path.parent):
        earlier = Earlier(summary, path.name, whole_folder=path != expanded(source))
        document = upgrade_scenario(document, summary["format"], earlier.whole_folder)
        for name, data in SavedScenario.read(path, summary["format"]).files.items():
            if (file := upgrade_input(copied := InputFile(name, data), summary["format"])) is not copied:
                document = _with_file(document, name, InputFile(Path(name).name.partition("-")[2], file.data))
    scenario = _parse({"name": path.stem} | document, changes, printable(path.name), path.parent.absolute())
    scenario._earlier = None if changes else earlier
    return scenario


def _with_file(document: dict[str, Any], name: str, file: InputFile) -> dict[str, Any]:
    return map_leaves(lambda value: file if value == name else value, document)


def override(scenario: Scenario, changes: Mapping[str, Any]) -> Scenario:
    """A copy with some keys changed, checked as by `read`."""
    document = to_document(scenario, lambda file: file, only_given=True)
    return _parse(document, changes, scenario._source, scenario._folder)


def from_here(value: Any, folder: Path) -> Any:
    """A path typed in an override may be relative to the working folder, not the scenario's."""
    if isinstance(value, Mapping):
        return {key: from_here(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [from_here(item, folder) if isinstance(item, Mapping) else item for item in value]
    if isinstance(value, str | Path) and Path(value).suffix and not is_file(folder / value) and is_file(Path(value)):
        return str(Path(value).absolute())
    return value


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == UNSET)


def _plain(value: Any, deferred: bool = False) -> Any:
    """A copy in dictionaries, lists and Python numbers. Removals are kept where `deferred`, to be applied later."""
    if isinstance(value, Mapping):
        items = ((key, item) for key, item in value.items() if deferred or not _is_unset(item))
        return {key: _plain(UNSET if item is None else item, deferred or key in _DEFERRED) for key, item in items}
    if is_list(value):
        return [_plain(item, deferred) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _parse(document: dict[str, Any], changes: Mapping[str, Any], source: str, folder: Path) -> Scenario:
    token = FOLDER.set(folder)
    changes = {key: None if _is_unset(value) else from_here(value, folder) for key, value in flatten(changes).items()}
    try:
        with in_source(source):
            _apply(document, changes)
            scenario = _read_tables(document)
            _check_removals(changes)
    finally:
        FOLDER.reset(token)
    scenario._source, scenario._folder = source, folder
    return scenario


def _read_tables(document: dict[str, Any]) -> Scenario:
    """A key typed at the end of a file lands in its last table, so say where an unknown one belongs."""
    try:
        return Scenario.parse(document)
    except UnknownKey as error:
        table, _, key = error.key.rpartition(".")
        homes = [name for name, keys in table_keys().items() if key in keys]
        if not homes or table in homes or re.search(r"[.\[]", table):
            raise
        places = " or ".join(f"under [{name}]" if name else "at the top, above the first table" for name in homes)
        raise UnknownKey(f"{error.problem} There is a key of this name {places}.", error.key) from None


def _check_removals(changes: Mapping[str, Any]) -> None:
    """Removing a mistyped key would otherwise leave the real one in force."""
    for key in (key for key, value in changes.items() if value is None):
        table = ""
        for part in key_parts(key)[:2]:
            known = table_keys().get(table)
            if known and part not in known:
                raise InputError(f"unknown key. {suggest(part, known)}", printable(key))
            table = part


def flatten(changes: Mapping[str, Any]) -> dict[str, Any]:
    """`sync = { kind = "async" }` changes `sync.kind` alone."""
    flat: dict[str, Any] = {}
    for key, value in shallow(changes).items():
        if isinstance(value, Mapping) and value and "." not in key and key not in _DEFERRED:
            flat |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            flat[key] = value
    return flat


def key_parts(key: str) -> list[str]:
    return [part.strip() for part in key.replace("[", ".").replace("]", "").split(".")]


def covers(outer: str, inner: str) -> bool:
    """Whether setting `outer` replaces `inner`."""
    return key_parts(inner)[: len(key_parts(outer))] == key_parts(outer)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Several sets of changes as one. A later set wins, key by key, however either is nested."""
    merged: dict[str, Any] = {}
    for layer in map(flatten, layers):
        merged = {key: value for key, value in merged.items() if not any(covers(pin, key) for pin in layer)} | layer
    return merged


def _apply(document: dict[str, Any], flat: Mapping[str, Any]) -> None:
    for section, family in FAMILIES.items():
        table, kind = document.get(section), flat.get(f"{section}.kind")
        if isinstance(table, dict) and isinstance(kind, str) and kind in family.kinds:
            # A new kind sheds the keys that it lacks, and those that the old one required but that it leaves unset.
            old = family.kinds.get(str(table.get("kind", family.default_kind)), family)
            fields = family.kinds[kind].model_fields
            for name, field in old.model_fields.items():
                if name not in fields or (field.is_required() and fields[name].default is None):
                    table.pop(name, None)
    for key, value in flat.items():
        parts = key_parts(key)
        if parts[0] == "players" and parts[1:] and parts[1] in PlayersSpec.own_keys():
            parts = _player_place(document, parts, "players.file" in flat, value is None)
        elif parts[0] == "cost" and parts[2:]:
            parts = _price_place(document, key)
        _assign(document, key, parts, _plain(value, parts[0] in _DEFERRED))


def _player_place(document: dict[str, Any], parts: list[str], new_file: bool, removing: bool) -> list[str]:
    """One player's value goes into the key's list, if nothing would beat it there, and else among the exceptions."""
    table, (_, key, *rest) = document.get("players", {}), parts
    if not isinstance(table, dict) or not isinstance(exceptions := table.get("exceptions", {}), dict):
        return parts
    if not rest:  # a whole new value replaces the places in the old one
        exceptions.pop(key, None)
    if not rest or not re.fullmatch(r"-?\d{1,9}", rest[0]) or not isinstance(own := exceptions.get(key, {}), dict):
        return parts
    player, common = int(rest[0]), table.get(key)
    if str(player) not in own:
        if isinstance(common, list):
            if removing or not ("file" in table or new_file) or not 0 <= player < len(common):
                return parts
            common = common[player]
        if rest[1:] and isinstance(common, dict):  # it changes one key of a distribution or a trace
            table["exceptions"] = exceptions | {key: own | {str(player): copy.copy(common)}}
    return ["players", "exceptions", key, str(player), *rest[1:]]


def _price_place(document: dict[str, Any], key: str) -> list[str]:
    """A site's name may hold dots. The one price that there was for all becomes the default."""
    _, name, site = re.split(r"[.\[]", key, maxsplit=2)
    if isinstance(table := document.get("cost"), dict) and isinstance(table.get(name), int | float):
        table[name] = {DEFAULT: table[name]}
    return ["cost", name, site.strip(" ]\"'")]


def _assign(document: Any, key: str, parts: list[str], value: Any) -> None:
    node, numbered = document, parts[:2] == ["players", "exceptions"] or parts[0] == "cost"
    for depth, part in enumerate(parts):
        place: Any = part
        if isinstance(node, list):
            if not place.isdecimal() or int(place) >= len(node):
                raise InputError(
                    f"this list has {len(node)} items. Give a place in it, counted from 0.", printable(key)
                )
            place = int(place)
        elif place.isdecimal() and not (numbered and depth > 1):
            raise InputError("this is not a list, so it has no places. Set the whole value.", printable(key))
        if depth < len(parts) - 1:
            if isinstance(node, dict) and not isinstance(node.get(place), dict | list):
                if value is None:
                    return
                node[place] = {}
            node = node[place]
            if not isinstance(node, dict | list):
                raise InputError("this item has no keys. Set the whole item.", printable(key))
        elif value is not None:
            node[place] = value
        elif isinstance(node, list) or place in node:
            del node[place]
