"""Graphs on the players 0 … n−1, by name: who is coupled to whom, or who talks to whom."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from mpfl_sim.base.errors import InputError
from mpfl_sim.spec import Count, Family, Index

if TYPE_CHECKING:
    import networkx as nx

MAX_EDGES = 500_000

Probability = Annotated[float, Field(strict=True, ge=0, le=1)]


class Graph(Family):
    @classmethod
    def read(cls, value: Any) -> "Graph":
        """A name, a table, or a networkx graph."""
        if hasattr(value, "nodes") and hasattr(value, "edges"):
            nodes = list(value.nodes)
            numbered = set(nodes) in (set(range(len(nodes))), set(range(1, len(nodes) + 1)))
            number = {node: place for place, node in enumerate(sorted(nodes) if numbered else nodes)}
            return Edges(nodes=len(nodes), edges=tuple((number[a], number[b]) for a, b in value.edges()))
        return cls.choose({"kind": value} if isinstance(value, str) else value)

    def shorthand(self) -> Any:
        return getattr(self, self.tag) if len(type(self).model_fields) == 1 else None

    def build(self, players: int, seed: int) -> "nx.Graph":
        import networkx as nx

        graph = nx.empty_graph(players)
        graph.add_edges_from((a, b) for a, b in self._edges(nx, players, seed) if a != b)
        return graph

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        raise NotImplementedError


def _check_edges(count: float) -> None:
    if count > MAX_EDGES:
        raise InputError(f"this graph has {count:,.0f} edges, and the limit is {MAX_EDGES:,}. Choose a sparser one.")


class Classic(Graph):
    """In a star, player 0 is the centre."""

    kind: Literal["ring", "path", "star", "complete"]

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        if self.kind == "complete":
            _check_edges(math.comb(players, 2))
        make = {"ring": nx.cycle_graph, "path": nx.path_graph, "star": nx.star_graph, "complete": nx.complete_graph}
        return make[self.kind](range(players)).edges


class Lattice(Graph):
    """As square as can be, filled row by row."""

    kind: Literal["grid"] = "grid"

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        width = math.ceil(math.sqrt(players))
        across = [(i, i + 1) for i in range(players - 1) if (i + 1) % width]
        return across + [(i, i + width) for i in range(players - width)]


class RandomRegular(Graph):
    kind: Literal["random-regular"] = "random-regular"
    degree: Count | None = None

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        degree = self.degree or min(4, players - 1)
        if degree >= players or degree * players % 2:
            raise InputError(
                f"{players} players cannot each have {degree} neighbours. "
                "Choose a degree below the number of players, whose product with it is even.",
                "degree",
            )
        _check_edges(degree * players / 2)
        return nx.random_regular_graph(degree, players, seed).edges


class SmallWorld(Graph):
    """Watts and Strogatz: a ring with `degree` neighbours each, whose edges are rewired at random."""

    kind: Literal["small-world"] = "small-world"
    degree: Annotated[Count, Field(ge=2, multiple_of=2)] = 4
    probability: Probability = 0.1

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        _check_edges(min(self.degree, players - 1) * players / 2)
        return nx.watts_strogatz_graph(players, min(self.degree, players), self.probability, seed).edges


class ErdosRenyi(Graph):
    """Without a `probability`, it is 2 ln(n) / n, and the first connected draw is taken."""

    kind: Literal["erdos-renyi"] = "erdos-renyi"
    probability: Probability | None = None

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        if self.probability is not None:
            _check_edges(self.probability * math.comb(players, 2))
            return nx.fast_gnp_random_graph(players, self.probability, seed).edges
        while not nx.is_connected(graph := nx.fast_gnp_random_graph(players, 2 * math.log(players) / players, seed)):
            seed += 1
        return graph.edges


class Edges(Graph):
    kind: Literal["edges"] = "edges"
    edges: tuple[tuple[Index, Index], ...]
    nodes: Index | None = None

    def _edges(self, nx: Any, players: int, seed: int) -> Any:
        nodes = self.nodes or max(players, 1 + max((max(edge) for edge in self.edges), default=0))
        if nodes != players or any(max(edge) >= players for edge in self.edges):
            raise InputError(f"the graph has {nodes} nodes for {players} players. Use the nodes 0 to {players - 1}.")
        return self.edges
