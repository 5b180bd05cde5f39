"""The points of a sweep: the grid crossed with the variants, each one checked before any runs."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from mpfl_sim.base.documents import locate, read_toml
from mpfl_sim.base.errors import InputError, at_key, in_source, printable, quoted
from mpfl_sim.base.files import InputFile, expanded
from mpfl_sim.base.notes import Note
from mpfl_sim.base.progress import Show
from mpfl_sim.evaluation.grid import Point
from mpfl_sim.evaluation.point_store import point_key
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.gridded import label
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.learning import fingerprint
from mpfl_sim.scenario.loading import Source, covers, flatten, from_here, key_parts, read, variants_of
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario, without_code
from mpfl_sim.scenario.schema import value_list
from mpfl_sim.spec import read_file, to_document
from mpfl_sim.studies.contest import changed, has_goal
from mpfl_sim.studies.values import as_cells, written

MAX_POINTS = 20_000
Grid = dict[str, list[Any]]
_LEARNING = "game", "algorithm", "stop", "seed", "trials", "draws", "precision", "name", "output"


class Plan(NamedTuple):
    name: str
    points: list[Point]
    saved: SavedScenario
    warnings: list[Note]
    same_problem: bool  # whether all points have one game and one ε
    goal: Goal
    timed: bool  # whether their times decide, and not their final errors


def plan(
    source: Source,
    extra: Mapping[str, Iterable[Any]],
    overrides: Mapping[str, Any],
    progress: Show,
) -> Plan:
    """Where two set one key, the grid beats `overrides`, which beat a variant, which beats the scenario."""
    added, fixed = {key: value_list(key, values) for key, values in extra.items()}, flatten(overrides)
    base = _read_base(source, added, overrides)
    with in_source(base._source):
        grid = {key: values for key, values in base.sweep.items() if key not in fixed} | added
        variants = variants_of(base)
        _check_grid(grid, variants, fixed)
    bare = override(base, {"sweep": None, "variants": None})
    columns = {key: list(zip(as_cells(values), values, strict=True)) for key, values in grid.items()}
    combos = list(product(variants or [""], *columns.values()))
    points, problems, goals, deployments = list[Point](), set(), set(), set()
    files: dict[str, bytes] = dict(SavedScenario.of(Model.of(bare)).files)
    for variant, *chosen in combos:
        progress(f"Checked {len(points):,} of {len(combos):,} points")
        cells = {"variant": variant} if variants else {}
        cells |= {key: cell for key, (cell, _) in zip(grid, chosen, strict=True)}
        swept = flatten({key: value for key, (_, value) in zip(grid, chosen, strict=True)})
        kept = {key: value for key, value in variants.get(variant, {}).items() if key not in swept}
        # A table goes in before any key inside it, which it would otherwise wipe out.
        changes = kept | dict(sorted(swept.items(), key=lambda item: len(key_parts(item[0]))))
        model = changed(bare, changes, f"at the point {label(cells)}")
        points.append(Point(cells, model.scenario, point_key(model)))
        problems.add((model.problem.game, model.problem.goal))
        goals.add(Goal.asked(model))
        if not model.stop.epsilon:
            others = {key: value for key, value in model.scenario if key not in _LEARNING}
            deployments.add((fingerprint(others), model.stop.percentile))
        files |= SavedScenario.of(model).files
    goal, saved = Goal.among(goals), _saved(bare, grid, variants, files)
    timed = goal.to_epsilon or (len(deployments) > 1 and all(has_goal(point.scenario) for point in points))
    return Plan(base.name, points, saved, _surprises(grid, variants), len(problems) == 1, goal, timed)


def _set_by(key: str, values: list[Any]) -> set[str]:
    return {leaf for value in values for leaf in flatten({key: value})}


def _read_base(source: Source, added: Grid, overrides: Mapping[str, Any]) -> Scenario:
    """A scenario may leave a required key to its grid, such as the count of a quorum."""
    try:
        return Model.of(read(source, overrides)).scenario
    except InputError as error:
        document = read_toml(locate(source)) if isinstance(source, str | Path) else source
        try:
            given = Scenario.parse({"sweep": dict(document).get("sweep", {})}).sweep | added
            base = Model.of(read(source, {key: values[0] for key, values in given.items()} | dict(overrides))).scenario
        except InputError:
            raise error from None
    base._pinned = flatten(overrides)
    return base


def _check_grid(grid: Grid, variants: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    if not grid and not variants:
        raise InputError(
            "there is nothing to sweep. Add a [sweep] table or [variants], or pass --vary algorithm.local_steps=1,4,16."
        )
    count = math.prod(map(len, grid.values())) * (len(variants) or 1)
    if count > MAX_POINTS:
        raise InputError(f"{count:,} points are over the limit of {MAX_POINTS:,}. Use fewer values.", "sweep")
    for key, values in grid.items():
        with at_key(printable(key)):
            if key_parts(key)[0] in ("sweep", "variants"):
                raise InputError("a sweep cannot vary its own grid. Remove this key.")
            if any(covers(leaf, pin) for leaf in _set_by(key, values) for pin in fixed):
                raise InputError("this is both varied and given one value with --set. Keep one of them.")
    for first, second in combinations(grid, 2):
        leaves = [{tuple(key_parts(leaf)) for leaf in _set_by(key, grid[key])} for key in (first, second)]
        if leaves[0] & leaves[1]:
            raise InputError(f"{quoted(first)} varies this too. Keep one of them.", printable(second))


def _surprises(grid: Grid, variants: Mapping[str, Mapping[str, Any]]) -> list[Note]:
    found = []
    if len(variants) == 1 and all(variants.values()):
        text = "Only the variant runs. To run the scenario as it stands too, add an empty [variants.base]."
        found.append(Note("only-variant", text))
    for key, values in grid.items():
        leaves = _set_by(key, values)
        losers = [name for name, own in variants.items() if any(covers(a, b) for a in leaves for b in own)]
        if losers:
            text = f"The swept {printable(key)} replaces the value in variant {', '.join(map(quoted, losers))}."
            found.append(Note("variant-replaced", text))
    return found


def _saved(bare: Scenario, grid: Grid, variants: Mapping[str, Any], files: dict[str, bytes]) -> SavedScenario:
    """The sweep as it ran. Defaults stay out, since they differ from point to point."""
    stored = {data: path for path, data in files.items()}

    def portable(value: Any, place: int = 0) -> Any:
        if isinstance(value, Mapping):
            return {key: portable(item, place) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [portable(item, index) for index, item in enumerate(value)]
        if isinstance(value, InputFile) and value.data in stored:
            return stored[value.data]
        if isinstance(value, str | Path) and files:
            try:
                return stored[read_file(bare._folder / expanded(from_here(value, bare._folder))).data]
            except (InputError, KeyError):  # not the name of an input file
                pass
        return value if isinstance(value, str | int | float) else written(value, place)

    document = to_document(bare, lambda file: stored[file.data], only_given=True)
    without_code(document)
    tables = {"sweep": grid, "variants": variants}
    document |= {name: portable(table) for name, table in tables.items() if table}
    return SavedScenario(tomli_w.dumps(document), files)
