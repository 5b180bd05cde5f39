"""What the results of grids share: a row for each point, known by the values of the varied keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mpfl_sim.base.errors import printable
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.stored import Stored

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
Cells = frozenset[tuple[str, Any]]
UNFINISHED = ("pending", "failed")


def label(cells: Mapping[str, Any]) -> str:
    """A point's name in a message."""
    return printable(", ".join(f"{key} = {cell}" for key, cell in cells.items()))


@dataclass(frozen=True, repr=False, eq=False)
class Gridded(Stored):
    results: "pd.DataFrame"

    @classmethod
    def _text_columns(cls, summary: dict[str, Any]) -> tuple[str, ...]:
        return "variant", *(key for key, cells in summary["grid"].items() if isinstance(cells[0], str))

    def _tally(self) -> str:
        counts = Goal.of(self.summary).outcomes(self.results).value_counts(sort=False)
        return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))

    def finished_rows(self) -> dict[Cells, Row]:
        keys = {*self.summary["keys"], *self.results.columns.intersection(["variant"])}
        rows = (row for row in strict(self.results.to_dict("records")) if row["outcome"] not in UNFINISHED)
        return {frozenset((key, row[key]) for key in keys): row for row in rows}
