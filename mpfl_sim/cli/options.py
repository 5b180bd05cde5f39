"""What the commands share: their arguments, and the scenario and folder that those name."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Parameter

from mpfl_sim.base.documents import locate, read_assignment, read_toml, read_value
from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.files import expanded
from mpfl_sim.base.progress import Show
from mpfl_sim.base.ranges import read_range
from mpfl_sim.base.store import check_free
from mpfl_sim.cli.terminal import deliver, note, status_line

if TYPE_CHECKING:
    from mpfl_sim.results.stored import Stored
    from mpfl_sim.scenario import Scenario

Kind = TypeVar("Kind", bound="Stored")
ScenarioName = Annotated[str, Parameter(help="A scenario file, or the name of a bundled one.")]
Variant = Annotated[str | None, Parameter(help="Apply one of the scenario's variants.")]
_SET = "Change a key, as KEY=VALUE: algorithm.local_steps=20. KEY= removes it. Repeat for more."
_PLUGIN = "Run this Python file first, for a method or a game of your own. Repeat for more."
Plugins = Annotated[list[Path] | None, Parameter(help=_PLUGIN)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    sets: Annotated[list[str] | None, Parameter(name="--set", help=_SET)] = None
    plugin: Plugins = None
    as_json: Annotated[bool, Parameter(name="--json", help="Print one JSON object.")] = False

    def overrides(self, *scenarios: str) -> dict[str, Any]:
        """Call it before the slow imports, so that a syntax error comes back at once."""
        load_plugins(self.plugin)
        changes = read_assignments(self.sets)
        for scenario in scenarios:
            read_toml(locate(scenario))
        return changes

    def read(self, scenario: str, variant: str | None) -> "Scenario":
        overrides = self.overrides(scenario)
        from mpfl_sim.scenario.loading import read

        return read(scenario, overrides, variant)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Saving(Reading):
    out: Annotated[Path | None, Parameter(help="Save the results in this folder.")] = None
    force: Annotated[bool, Parameter(help="Replace results that the folder holds.")] = False

    def answer(self, kind: type[Kind], study: Callable[[Show], Kind], show: Callable[[Kind], None]) -> Kind:
        """It fails before any work is done if the result could not be saved."""
        if self.out:
            check_free(expanded(self.out), kind._file_names().values(), self.force)
        with status_line() as progress:
            result = study(progress)
        deliver(result, show, self.as_json, self.out, self.force)
        return result


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Parallel(Saving):
    jobs: Annotated[int | None, Parameter(help="How many processes to use. By default, one for each core.")] = None
    scheduler: Annotated[str | None, Parameter(help="Run on the Dask cluster at this address.")] = None

    @property
    def workers(self) -> dict[str, Any]:
        return {"jobs": self.jobs, "scheduler": self.scheduler}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Resuming(Parallel):
    out: Annotated[Path, Parameter(help="The folder for the results. The points that it holds are reused.")] = field()
    force: Annotated[bool, Parameter(help="Compute every point again, and replace any other results.")] = False

    def grid(self, study: Callable[..., Any], show: Callable[[Any], None], file: str) -> int:
        """`file` is the one to look at."""
        from mpfl_sim.evaluation.grid import TABLE_KEPT, GridInterrupted

        status = 0
        with status_line() as progress:
            try:
                result = study(self.out, force=self.force, progress=progress, **self.workers)
            except GridInterrupted as interruption:
                result, status = interruption.result, 130
        deliver(result, show, self.as_json)
        if TABLE_KEPT.code not in result.warning_codes:
            reused = f" Reused {result.reused:,} of {len(result.results):,} rows." if result.reused else ""
            note(f"Saved in {self.out / file}.{reused}")
        return status


def load_plugins(paths: list[Path] | None) -> None:
    if paths or "mpfl_sim.base.plugins" in sys.modules:
        from mpfl_sim.base.plugins import read_plugin, use_plugins

        use_plugins([read_plugin(path) for path in paths or ()])


def read_assignments(assignments: list[str] | None) -> dict[str, Any]:
    return dict(map(read_assignment, assignments or ()))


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
