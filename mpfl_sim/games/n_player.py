"""The paper's experiment, with every player coupled to every other; its zero-sum case; and its form on a graph."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from mpfl_sim.base.errors import InputError, at_key
from mpfl_sim.games.base import Game, GameSpec, PlayerCount, check_size
from mpfl_sim.games.graphs import Classic, Graph
from mpfl_sim.games.skew import SkewGame
from mpfl_sim.spec import Count, NonNegative, for_each, one_or_list, read_count

MAX_COUPLED_PLAYERS = 2000


class SkewSpec(GameSpec):
    players: PlayerCount = 5
    dim: Annotated[int | tuple[int, ...], PlainValidator(one_or_list(read_count))] = 10
    samples: Count = 100
    coupling: Annotated[NonNegative, Field(le=1e6)] = 10.0

    @model_validator(mode="before")
    @classmethod
    def _count_from_dims(cls, table: Any) -> Any:
        dims = table.get("dim") if isinstance(table, dict) else None
        return {"players": len(dims)} | table if isinstance(dims, list | tuple) and dims else table

    @property
    def dims(self) -> list[int]:
        return list(for_each(self.dim, self.players, "dim"))

    def create(self, rng: np.random.Generator) -> Game:
        dims = self.dims
        remedy = 'Lower players, dim or samples, or use kind = "cournot" or "graph", which scale.'
        check_size(max(self.samples, 2) * sum(dims) ** 2, "players", remedy)
        if len(dims) > MAX_COUPLED_PLAYERS:
            raise InputError(f"this game is limited to {MAX_COUPLED_PLAYERS:,} players. {remedy}", "players")
        everyone = range(len(dims))
        others = [[j for j in everyone if j != i] for i in everyone]
        return SkewGame(rng, dims, others, self.samples, self.coupling)


class NPlayer(SkewSpec):
    kind: Literal["n-player"] = "n-player"


class Minimax(SkewSpec):
    kind: Literal["minimax"] = "minimax"
    players: Literal[2] = 2


class GraphGame(SkewSpec):
    kind: Literal["graph"] = "graph"
    graph: Annotated[Graph, PlainValidator(Graph.read)] = Classic(kind="ring")

    def create(self, rng: np.random.Generator) -> Game:
        dims = self.dims
        with at_key("graph"):
            graph = self.graph.build(len(dims), self.seed)
        neighbours = [sorted(graph[player]) for player in graph]
        entries = sum(dims[i] * (dims[i] + sum(dims[j] for j in others)) for i, others in enumerate(neighbours))
        check_size(self.samples * entries, "samples", "Lower samples, dim or players.")
        return SkewGame(rng, dims, neighbours, self.samples, self.coupling)
