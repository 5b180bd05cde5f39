"""The result of one run."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from mpfl_sim.results.chrome_trace import chrome_trace
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import details, headline

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Result(Stored):
    command = "run"

    history: "pd.DataFrame"
    players: "pd.DataFrame"
    trials: "pd.DataFrame"
    links: "pd.DataFrame"
    sites: "pd.DataFrame | None" = None
    forecast: "pd.DataFrame | None" = None
    spans: "pd.DataFrame | None" = None
    actions: np.ndarray | None = None  # the final joint action, with a row for each trial

    def sentences(self) -> list[str]:
        return [headline(self.summary), *filter(None, [self.summary["advice"]]), *details(self.summary)]

    def without_tables(self) -> Self:
        return replace(
            self,
            history=self.history[:0].copy(),
            players=self.players[:0].copy(),
            links=self.links[:0].copy(),
            actions=None,
        )

    @classmethod
    def _file_names(cls) -> dict[str, str]:
        return {"_trace": "trace.json"} | super()._file_names() | {"actions": "actions.npy"}

    @property
    def _trace(self) -> str | None:
        return None if self.spans is None else json.dumps(chrome_trace(self.spans, self.players))
