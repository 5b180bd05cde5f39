"""The `[peers]` table, and the graph of who talks to whom."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import PlainValidator, model_validator

from mpfl_sim.base.errors import InputError, listed, name_players, quoted, suggest
from mpfl_sim.base.files import InputFile
from mpfl_sim.games.base import Game
from mpfl_sim.games.graphs import Classic, Edges, Graph
from mpfl_sim.inputs.fields import fold
from mpfl_sim.inputs.links import END_FIELDS
from mpfl_sim.inputs.naming import NamesColumns, Naming
from mpfl_sim.inputs.numbering import by_name, by_number
from mpfl_sim.inputs.topology import from_networkx, read_structure
from mpfl_sim.learning.state import metropolis_weights
from mpfl_sim.spec import Flag, read_file

_DERIVED = ("mst", "coupling")
MAX_DENSE_PEERS = 1000
MAX_SPECTRUM_PEERS = 3000

# The ways in which a graph file might name the players.
Labels = dict[str, Sequence[Any]]


def _read_graph(value: Any) -> Graph | InputFile | str:
    if isinstance(value, InputFile | Path) or (isinstance(value, str) and Path(value).suffix):
        return read_file(value)
    if hasattr(value, "adj") and all(isinstance(node, str) for node in value):  # names are matched as a file's are
        return from_networkx(value)
    if not isinstance(value, str) or value in Graph.kinds:
        return Graph.read(value)
    if value not in _DERIVED:
        raise InputError(f"{quoted(value)} is unknown. {suggest(value, [*Graph.kinds, *_DERIVED])}")
    return value


class PeersSpec(NamesColumns):
    graph: Annotated[Graph | InputFile | str, PlainValidator(_read_graph)] = Classic(kind="ring")
    protocol: Literal["relay", "gossip"] = "relay"
    wait: Flag = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.protocol == "relay" and not self.wait:
            raise InputError('relay always waits for the actions that it needs. Use protocol = "gossip".', "wait")
        self.check_naming(END_FIELDS if isinstance(self.graph, InputFile) else None, "peers.graph to one")
        return self

    def neighbours(
        self, game: Game, seed: int, labels: Labels, latency: Callable[[int, int], float]
    ) -> list[list[int]]:
        import networkx as nx

        count = game.players
        if count > MAX_DENSE_PEERS and (self.graph == "mst" or (game.summed and self.graph == "coupling")):
            raise InputError(f"this graph is limited to {MAX_DENSE_PEERS:,} players. Choose another.")
        if isinstance(self.graph, Graph):
            graph = self.graph.build(count, seed)
        elif isinstance(self.graph, InputFile):
            graph = match_nodes(self.graph, self.naming, labels).edges.build(count, seed)
        else:
            graph = nx.empty_graph(count)
            if self.graph == "coupling":
                graph.add_edges_from((player, other) for player in range(count) for other in game.needs(player))
            else:
                graph.add_weighted_edges_from((a, b, latency(a, b) + latency(b, a)) for a, b in combinations(graph, 2))
                graph = nx.minimum_spanning_tree(graph)
        parts = sorted(map(sorted, nx.connected_components(graph)))
        if len(parts) > 1:
            named = "; ".join(map(name_players, parts[:6])) + ("; ..." if len(parts) > 6 else "")
            raise InputError(f"the graph is disconnected, in {len(parts)} parts: {named}. Add edges that join them.")
        return [sorted(graph[player]) for player in range(count)]


class NodeMatch(NamedTuple):
    edges: Edges
    how: str  # a sentence on how the nodes were told apart
    in_file_order: bool


def match_nodes(file: InputFile, naming: Naming, labels: Labels) -> NodeMatch:
    """A graph file's edges between players."""
    topology = read_structure(file, naming)
    nodes, count = [fold(node) for node in topology.sites], len(topology.sites)
    ways = {way: by_name([fold(str(name)) for name in names]) for way, names in labels.items() if len(names) == count}
    if numbering := by_number(nodes, count, r"(0|[1-9][0-9]{0,8})"):
        found = numbering.players
        ways = ways | {"number, counted from 1": found} if numbering.first else {"number": found} | ways
    way = next((way for way, found in ways.items() if set(map(found.get, nodes)) == set(range(count))), None)
    player = dict(zip(topology.sites, [ways[way][node] for node in nodes] if way else range(count), strict=True))
    edges = Edges(nodes=count, edges=tuple((player[edge.source], player[edge.target]) for edge in topology.edges))
    how = f"matched to the players by {way}" if way else f"the players in file order: {listed(topology.sites)}"
    return NodeMatch(edges, f"Its nodes are {how}.", in_file_order=not way)


def describe_graph(neighbours: list[list[int]]) -> dict[str, Any]:
    """The diameter in hops, and the spectral gap 1 − |λ₂| of the Metropolis weights."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    count, weights = len(neighbours), metropolis_weights(neighbours)
    entries = [
        (i, j, weight) for i, row in enumerate(weights) for j, weight in {**row, i: 1 - sum(row.values())}.items()
    ]
    rows, columns, values = zip(*entries, strict=True)
    mixing = csr_array((values, (np.array(rows, np.int32), np.array(columns, np.int32))))
    chunks = np.array_split(np.arange(count), 1 + count // 200)
    diameter = max(dijkstra(mixing, indices=chunk, unweighted=True).max() for chunk in chunks)
    gap = None
    if count <= MAX_SPECTRUM_PEERS:
        gap = 1 - float(np.abs(np.linalg.eigvalsh(mixing.toarray() - 1 / count)).max())
    return {"edges": sum(map(len, neighbours)) // 2, "diameter": int(diameter), "spectral_gap": gap}
