"""`compare --instances`: one comparison for each of several random games, and their geometric means."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.notes import Note, grouped, warning_keys, warnings_of
from mpfl_sim.evaluation.ties import Ratio, in_order
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import PERCENTILES, Goal
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.studies.compare.result import Comparison, ranking_table

MAX_INSTANCES = 1000

Entries = Mapping[str, Scenario]


def draw_instances(entries: Entries, count: Any) -> Iterator[dict[str, Scenario]]:
    """Each entry at its own `game.seed`, and at those that follow it."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 1 <= count <= MAX_INSTANCES:
        raise InputError(f"{quoted(count)} is not allowed. Give a whole number up to {MAX_INSTANCES:,}.", "--instances")

    def instance(number: int) -> dict[str, Scenario]:
        return {name: override(own, {"game.seed": own.game.seed + number}) for name, own in entries.items()}

    for name, own in entries.items() if count > 1 else ():
        if not own.game.varies_with_seed():
            raise InputError(
                f"game.seed does not change the game of {quoted(name)}, so it has one instance. "
                "Use a random game, or a Python class that takes `seed`.",
                "--instances",
            )
    return map(instance, range(count))


def _geometric(values: pd.Series) -> Ratio:
    """The mean and its 95% t interval, on a log scale. There is none if any instance lacks the value."""
    from scipy.special import stdtrit

    if values.isna().any():
        return Ratio()
    if len(values) == 1 or not values.all():
        return Ratio(values.min())
    logs = np.log(values.to_numpy(float))
    if values.nunique() == 1:
        return Ratio(values.iloc[0], (values.iloc[0],) * 2)
    mean, margin = logs.mean(), stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1) / np.sqrt(len(logs))
    return Ratio(np.exp(mean), (np.exp(mean - margin), np.exp(mean + margin)))


def _row(goal: Goal, name: str, own: pd.DataFrame) -> dict[str, Any]:
    missed = own[own[goal.time].isna()]
    row = (missed if len(missed) else own).iloc[0].drop(["instance", "game_seed"]).to_dict()
    if len(missed):
        seed = missed["game_seed"].iloc[0]
        where = f"It missed on {len(missed):,} of {len(own):,} instances, first at game.seed = {seed}."
        row["advice"] = f"{where} {row['advice']}" if pd.notna(row["advice"]) else where
    means = (*goal.columns("rounds", "bytes", "money", "energy"), *PERCENTILES, "step_size", "step_size_max")
    row |= {key: _geometric(own[key]).value for key in means} | {"share_reached": own["share_reached"].mean()}
    row |= zip((goal.time, *goal.ends), _geometric(own[goal.time]).columns("").values(), strict=True)
    row |= _geometric(own["speedup"]).columns("speedup")
    steps, row["gradients_per_update"] = own["local_steps"], own["gradients_per_update"].mean()
    row["local_steps"] = int(steps.iloc[0]) if steps.notna().all() and steps.nunique() == 1 else None
    return row | {"name": name, "instances_reached": len(own) - len(missed)}


def combine(comparisons: list[Comparison], seeds: list[dict[str, int]]) -> Comparison:
    """`seeds` has each entry's `game.seed` in each. The curves, the times and the scenario are those of the first."""
    first, count = comparisons[0], len(comparisons)
    goal = Goal.among(Goal.of(one.summary) for one in comparisons)
    table = pd.concat(
        [one.ranking.assign(instance=number) for number, one in enumerate(comparisons)], ignore_index=True
    )
    table.insert(0, "game_seed", [seeds[row.instance][row.name] for row in table.itertuples()])
    table.insert(0, "instance", table.pop("instance"))
    rows = [_row(goal, name, own) for name, own in table.groupby("name", sort=False)]
    rows = in_order(rows, lambda row: row[goal.time] or 0)
    rows.sort(key=lambda row: (-row["instances_reached"], goal.is_apart(row["target"])))
    times = table.pivot(index="instance", columns="name", values=goal.time)
    for rank, row in enumerate(rows, 1):
        row |= {"rank": rank, "tied_with_next": False}
    for ahead, behind in pairwise(rows):
        ratio = _geometric(times[behind["name"]] / times[ahead["name"]])
        ahead["tied_with_next"] = bool(
            goal.is_apart(ahead["target"]) == goal.is_apart(behind["target"]) and ratio.is_tie
        )

    each = {str(number): warnings_of(one.summary) for number, one in enumerate(comparisons)}
    warnings = grouped(each, lambda numbers: f"On instance {', '.join(numbers)}")
    if count == 1:
        warnings.insert(0, Note("one-instance", "One instance gives no interval. Raise --instances."))
    trials = max(one.trials for one in comparisons)
    summary = strict(first.summary | {"instances": count, "trials": trials, "ranking": rows} | warning_keys(warnings))
    return replace(first, summary=summary, ranking=ranking_table(summary["ranking"]), instances=table)
