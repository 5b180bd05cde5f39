"""`compare --instances`: one comparison for each of several random games, and their geometric means."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.results.folder import strict
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.studies.compare.result import Comparison

MAX_INSTANCES = 1000
_TIME = "time_to_epsilon_s"
_MEANS = ("rounds_to_epsilon", "bytes_to_epsilon", "money_to_epsilon", "energy_to_epsilon_j", "step_size")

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


def _geometric(values: pd.Series) -> tuple[float | None, float | None, float | None]:
    """The mean and its 95% t interval, on a log scale. There is none if any instance lacks the value."""
    from scipy.special import stdtrit

    if values.isna().any():
        return None, None, None
    if len(values) == 1 or not values.all():
        return values.min(), None, None
    logs = np.log(values.to_numpy(float))
    if values.nunique() == 1:
        return (values.iloc[0],) * 3
    mean, margin = logs.mean(), stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1) / np.sqrt(len(logs))
    return np.exp(mean), np.exp(mean - margin), np.exp(mean + margin)


def _row(name: str, own: pd.DataFrame) -> dict[str, Any]:
    missed = own[own["outcome"] != "reached"]
    row = (missed if len(missed) else own).iloc[0].drop(["instance", "game_seed"]).to_dict()
    if len(missed):
        seed = missed["game_seed"].iloc[0]
        where = f"It missed on {len(missed):,} of {len(own):,} instances, first at game.seed = {seed}."
        row["advice"] = f"{where} {row['advice']}"
    row |= {key: _geometric(own[key])[0] for key in _MEANS}
    for key, ends in ((_TIME, "time_to_epsilon_ci_{}_s"), ("speedup", "speedup_ci_{}")):
        row |= dict(zip((key, ends.format("low"), ends.format("high")), _geometric(own[key]), strict=True))
    steps = own["local_steps"]
    row["local_steps"] = int(steps.iloc[0]) if steps.notna().all() and steps.nunique() == 1 else None
    return row | {"name": name, "instances_reached": len(own) - len(missed)}


def combine(comparisons: list[Comparison], seeds: list[dict[str, int]]) -> Comparison:
    """`seeds` has each entry's `game.seed` in each. The curves and the scenario are those of the first."""
    first, count = comparisons[0], len(comparisons)
    table = pd.concat(
        [one.ranking.assign(instance=number) for number, one in enumerate(comparisons)], ignore_index=True
    )
    table.insert(0, "game_seed", [seeds[row.instance][row.name] for row in table.itertuples()])
    table.insert(0, "instance", table.pop("instance"))
    rows = [_row(name, own) for name, own in table.groupby("name", sort=False)]
    rows.sort(key=lambda row: (-row["instances_reached"], row["target"] != "equilibrium", row[_TIME] or 0))
    times = table.pivot(index="instance", columns="name", values=_TIME)
    for rank, row in enumerate(rows, 1):
        row |= {"rank": rank, "tied_with_next": False}
    for ahead, behind in pairwise(rows):
        ratio, low, _ = _geometric(times[behind["name"]] / times[ahead["name"]])
        ahead["tied_with_next"] = bool(ratio and ahead["target"] == behind["target"] and (low or ratio) <= 1 + 1e-9)

    warnings = ["One instance gives no interval. Raise --instances."] * (count == 1)
    for text in dict.fromkeys(text for one in comparisons for text in one.warnings):
        holders = [str(number) for number, one in enumerate(comparisons) if text in one.warnings]
        warnings.append(text if len(holders) == count else f"On instance {', '.join(holders)}: {text}")
    trials = max(one.trials for one in comparisons)
    summary = strict(first.summary | {"instances": count, "trials": trials, "ranking": rows, "warnings": warnings})
    numbers = first.ranking.select_dtypes("number").columns
    ranking = pd.DataFrame(summary["ranking"])
    ranking[numbers] = ranking[numbers].apply(pd.to_numeric)
    return replace(first, summary=summary, ranking=ranking, instances=table)
