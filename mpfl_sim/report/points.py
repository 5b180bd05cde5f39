"""A sweep's points as its figures need them: keys in order, one value a point, and slices of the grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError, printable, quoted, suggest
from mpfl_sim.report.labels import key_title, sizes_of, value_texts
from mpfl_sim.report.style import PAGE_WIDTH, plain, plain_names, wrapped
from mpfl_sim.results.goal import Goal
from mpfl_sim.studies.sweep.result import Sweep

# Why a point has no value.
GAPS = ("missed ε", "stalled", "error grew", "diverged", "failed", "pending")


class Key:
    """A varied key. Its `cells` go by size where they have one, and otherwise as the user listed them."""

    def __init__(self, name: str, column: "pd.Series", targets: "pd.Series") -> None:
        self.name, self.title = name, plain(key_title(name), 40)
        self.cells = list(dict.fromkeys(column))
        of_game, of_fedavg = (set(column[targets == target]) for target in ("equilibrium", "shared model"))
        self._apart = of_fedavg - of_game if of_game else set()
        self.sizes = sizes_of(name, self.cells)
        if self.sizes:
            self.cells = [self.cells[place] for place in np.argsort(self.sizes, kind="stable")]
            self.sizes.sort()

    def labels(self, most: int = 24) -> list[str]:
        texts = plain_names(value_texts(self.name, self.cells), most)
        pairs = zip(self.cells, texts, strict=True)
        return [f"{text} (other target)" if cell in self._apart else text for cell, text in pairs]

    def places(self, table: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.cells).get_indexer(table[self.name])

    def find(self, wanted: Any) -> Any:
        """The cell that `wanted` stands for: "0.1 s" finds "100 ms"."""
        for cell in self.cells:
            sizes = self.sizes and sizes_of(self.name, [cell, wanted])
            if str(cell) == str(wanted) or (sizes and sizes[0] == sizes[1]):
                return cell
        choices = suggest(str(wanted), map(str, self.cells))
        raise InputError(f"the sweep has no point at {quoted(wanted)}. {choices}", printable(self.name))


class Points:
    """`table` gains the columns `value` and `gap`, which is one of `GAPS` where there is no value."""

    def __init__(self, sweep: Sweep, value: str | None, where: Mapping[str, Any] | None) -> None:
        table, self.goal, self.column = sweep.results, Goal.of(sweep.summary), value or sweep.ranked_by
        self.timed = self.column == self.goal.time
        self.title = self.goal.title if self.timed else None
        target = pd.Series("", table.index)
        if self.goal.to_epsilon or self.column == "final_error":  # the cost of so many rounds is alike for any target
            target = table.get("target", target)
        self.keys = {name: Key(name, table[name], target) for name in sweep.summary["keys"]}
        numeric = table.select_dtypes("number").columns
        if self.column not in numeric:
            raise InputError(f"{quoted(value)} is not a column of numbers. {suggest(self.column, numeric)}", "value")
        values = table[self.column].astype(float)
        values = values.where(np.isfinite(values) & (table["outcome"] != "diverged"))
        gap = table["outcome"].where(table["outcome"].isin(GAPS), GAPS[0]).where(values.isna(), "")
        if self.column == "final_error" and "error" in table:  # on its way to diverging, it would swamp the scale
            grew = table["error"].isin(("relative", "residual")) & (values > 1 + 1e-9)
            values, gap = values.mask(grew), gap.mask(grew, "error grew")
        self.table = table.assign(value=values, gap=gap, target=target)
        self._held: dict[str, Any] = {}
        for name, wanted in (where or {}).items():
            self._hold(name, self.key(name).find(wanted))

    def said(self, gap: str) -> str:
        return self.goal.missed if gap == GAPS[0] else gap

    def key(self, name: str) -> Key:
        if name not in self.keys:
            raise InputError(f"{quoted(name)} was not swept. {suggest(name, self.keys)}")
        return self.keys[name]

    @property
    def free(self) -> list[Key]:
        """The keys that still take several values, those with the most first, and the seed last."""
        keys = (key for name, key in self.keys.items() if name not in self._held and len(key.cells) > 1)
        return sorted(keys, key=lambda key: (key.name == "seed", -len(key.cells)))

    def _hold(self, name: str, cell: Any) -> None:
        self._held[name] = cell
        self.table = self.table[self.table[name] == cell]

    def keep(self, keys: Sequence[Key]) -> str:
        """Hold all other keys at the values of the best point. Returns a title that names all that is held."""
        best = lowest(self.table)
        anchor = (best if len(best) else self.table).iloc[0]
        for key in self.free:
            if key not in keys:
                self._hold(key.name, anchor[key.name])
        held = []
        for name, cell in self._held.items():
            key = self.keys[name]
            held.append(f"{key.title}: {key.labels()[key.cells.index(cell)]}".replace(" ", "\xa0"))
        return wrapped("; ".join(held), PAGE_WIDTH - 0.7)


def best_of_each(table: pd.DataFrame, keys: Sequence[Key]) -> pd.DataFrame:
    """A row for each combination of these keys, lowest first.

    One with no value in any row is pending if it may yet get one, and otherwise has its mildest failure.
    """
    mildness = table["gap"].map({gap: place for place, gap in enumerate(("", GAPS[-1], *GAPS[:-1]))})
    ranked = table.assign(mildness=mildness).sort_values(["mildness", "value", "rounds_to_epsilon"])
    return ranked.drop_duplicates([key.name for key in keys])


def lowest(table: pd.DataFrame, by: Key | None = None) -> pd.DataFrame:
    """The best row for each value of a key, or of all. FedAvg has another target, so it competes only with itself."""
    ranked = table.dropna(subset="value").sort_values(["value", "rounds_to_epsilon"])
    if by:
        return ranked.drop_duplicates(by.name)
    mixed = (table["target"] == "equilibrium").any()
    return (ranked[ranked["target"] == "equilibrium"] if mixed else ranked).head(1)
