"""What the commands share: their arguments, and the scenario and folder that those name."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mpfl_sim.base.documents import locate, read_assignment, read_toml, read_value
from mpfl_sim.base.errors import InputError, printable, quoted, suggest
from mpfl_sim.base.files import expanded
from mpfl_sim.base.ranges import read_range
from mpfl_sim.base.store import check_free

if TYPE_CHECKING:
    from mpfl_sim.results.stored import Stored
    from mpfl_sim.scenario import Scenario

ScenarioName = Annotated[str, Parameter(help="A scenario file, or the name of a bundled one.")]
_SET = "Change a key, as KEY=VALUE: algorithm.local_steps=20. KEY= removes it. Repeat for more."
Sets = Annotated[list[str] | None, Parameter(name="--set", help=_SET)]
Variant = Annotated[str | None, Parameter(help="Apply one of the scenario's variants.")]
_PLUGIN = "Run this Python file first, for a method or a game of your own. Repeat for more."
Plugins = Annotated[list[Path] | None, Parameter(help=_PLUGIN)]
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]
Out = Annotated[Path | None, Parameter(help="Save the results in this folder.")]
Force = Annotated[bool, Parameter(help="Replace results that the folder holds.")]
Afresh = Annotated[bool, Parameter(help="Compute every point again, and replace any other results.")]
Jobs = Annotated[int | None, Parameter(help="How many processes to use. By default, one for each core.")]


def load_plugins(paths: list[Path] | None) -> None:
    if paths or "mpfl_sim.base.plugins" in sys.modules:
        from mpfl_sim.base.plugins import read_plugin, use_plugins

        use_plugins([read_plugin(path) for path in paths or ()])


def read_sets(sets: list[str] | None, *scenarios: str) -> dict[str, Any]:
    changes = dict(map(read_assignment, sets or ()))
    for scenario in scenarios:
        read_toml(locate(scenario))  # a syntax error comes back before the slow imports
    return changes


def read_scenario(name: str, sets: list[str] | None, variant: str | None = None) -> "Scenario":
    changes, path = read_sets(sets), locate(name)
    variants = read_toml(path).get("variants")  # a syntax error comes back before the slow imports
    chosen = {}
    if variant is not None:
        if not isinstance(variants, dict) or not isinstance(variants.get(variant), dict):
            choices = suggest(variant, variants) if isinstance(variants, dict) else "Add it under [variants]."
            raise InputError(f"there is no variant {quoted(variant)}. {choices}", "--variant", path.name)
        chosen = variants[variant]

    from mpfl_sim.scenario.loading import merge, read

    return read(name, merge(chosen, changes))


def read_grid(assignments: list[str], flag: str) -> dict[str, list[Any]]:
    """The values are a TOML list, with or without its brackets, or else plain words between commas.

    Any of them may be a range.
    """
    grid = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        lists = (value for value in (read_value(text), read_value(f"[{text}]")) if isinstance(value, list))
        values = next(lists, [read_value(word) for word in text.split(",")])
        if not key or not values or "" in values:
            raise InputError(
                f"{quoted(assignment)} is not KEY=V1,V2. Write it as in algorithm.local_steps=1,4,16.", flag
            )
        if key in grid:
            raise InputError(f"{printable(key)} is given twice. List all its values at once.", flag)
        ranges = (isinstance(value, str) and read_range(key, value) for value in values)
        grid[key] = [item for value, items in zip(values, ranges, strict=True) for item in items or [value]]
    return grid


def check_out(kind: "type[Stored]", out: Path | None, force: bool) -> None:
    """Fail now, before any work is done, if the result could not be saved."""
    if out:
        check_free(expanded(out), kind._file_names().values(), force)
