"""The network as a graph, with the load on its links."""

import math
from dataclasses import dataclass, field, replace
from random import Random

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from mpfl_sim.base.errors import InputError, counted
from mpfl_sim.base.units import BitRate, Bytes
from mpfl_sim.report.axes import in_units, labelled_bars, number_ticks, place_labels, wants_log
from mpfl_sim.report.names import link_names, node_names
from mpfl_sim.report.style import (
    BLUE,
    FAINT,
    INK,
    PALE,
    RED,
    SHADES,
    Chart,
    Look,
    blank_chart,
    plain_names,
    style,
)
from mpfl_sim.report.timeline import accounts, some_players
from mpfl_sim.results import Result

_MOST_EDGES, _MOST_LABELS, _MOST_BARS = 3000, 30, 5
_MOST_LEAVES, _MOST_AT_SITE = 12, 3
_MOST_UNTANGLED = 150  # nodes: the layout that untangles a graph takes cubic time
_HOST = "site with players"

Places = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Picture:
    graph: nx.Graph  # each edge has `bytes`, the sum of both directions
    places: Places
    players: dict[str, str]  # the nodes that are or hold players, with their labels
    noun: str  # for those nodes
    server: str | None
    caption: str
    regions: dict[str, str] = field(default_factory=dict)  # the nodes that are or hold regional servers, with labels


def _graph(links: pd.DataFrame, nodes: list[str]) -> nx.Graph:
    graph = nx.empty_graph(nodes)
    for source, target, size in links[["source", "target", "bytes"]].itertuples(index=False):
        graph.add_edge(source, target, bytes=size + graph.get_edge_data(source, target, {"bytes": 0})["bytes"])
    return graph


def _untangled(graph: nx.Graph) -> Places:
    if len(graph) <= _MOST_UNTANGLED and graph.size() <= 5 * len(graph) and nx.is_connected(graph):
        spots = np.array(list(nx.kamada_kawai_layout(graph, weight=None).values()))
        # Its length goes across, and it is stretched to the panel's shape, which leaves the most room for names.
        spots = spots @ np.linalg.eigh(spots.T @ spots)[1][:, ::-1]
        return dict(zip(graph, spots * [1.3, 1] / np.ptp(spots, axis=0).clip(0.5), strict=True))
    return nx.circular_layout(graph)


def _names(result: Result, players: pd.DataFrame) -> dict[str, str]:
    nodes = players["player"].map("player {}".format)
    return dict(zip(nodes, plain_names(nodes.map(node_names(result))), strict=True))


def _site_names(graph: nx.Graph) -> dict[str, str]:
    return dict(zip(graph, plain_names(graph), strict=True))


def _site_label(label: str, site: str, players: pd.DataFrame) -> str:
    """With the names of its players where they have them and are few, or else with their count."""
    if len(players) <= _MOST_AT_SITE and (players["name"] != players["player"].map("player {}".format)).all():
        names = plain_names((name for name in players["name"] if name != site), 16)
        return f"{label}\n{', '.join(names)}" if names else label
    return f"{label} ({len(players):,} players)" if len(players) > 1 else label


def _star(result: Result, links: pd.DataFrame) -> _Picture:
    names, count = _names(result, some_players(result)), len(result.players)
    shown = [*names, "network", "server"]
    graph = _graph(links[(links["kind"] == "access") & links["source"].isin(shown) & links["target"].isin(shown)], [])
    angles = np.linspace(math.pi, -math.pi, len(names) + 2)[1:-1]
    noun = "player" if len(names) == count else f"player ({len(names)} of {count:,})"
    places = {node: np.array([math.cos(at), math.sin(at)]) for node, at in zip(names, angles, strict=True)}
    places |= {"network": np.zeros(2), "server": np.array([-1.0, 0.0])}
    return _Picture(graph, places, names, noun, "server", "The access links of the server and of the players.")


def _regional_sites(result: Result, links: pd.DataFrame) -> dict[str, str]:
    """Where each regional server is attached."""
    names = result.players.get("region", pd.Series()).dropna().unique()
    return dict(links.loc[links["link"].isin([f"{name} uplink" for name in names]), ["source", "target"]].to_numpy())


def _tree(result: Result, links: pd.DataFrame) -> _Picture:
    """Without a map, regions are drawn as who talks to whom."""
    shown = everyone = accounts(result.players)[0]
    if len(everyone) > _MOST_LEAVES:  # a few of each region
        groups = everyone.groupby("region", dropna=False)
        shown = groups.head(max(_MOST_LEAVES // groups.ngroups, 1))
    shown = shown.sort_values("region", kind="stable")
    names, graph = _names(result, shown), nx.Graph()
    places = {name: np.array([2.0, 0.6 - 1.2 * row / max(len(names) - 1, 1)]) for row, name in enumerate(names)}
    for name, row in zip(names, shown.itertuples(), strict=True):
        graph.add_edge(name, "server" if pd.isna(row.region) else row.region, bytes=row.bytes_up + row.bytes_down)
    regions = {name: name for name in shown["region"].dropna()}
    for name in regions:
        inside = everyone.loc[everyone["region"] == name, ["bytes_up", "bytes_down"]].to_numpy().sum()
        places[name] = np.mean([places[player] for player in graph[name]], axis=0) - [1, 0]
        own = links.loc[(links["source"] == name) | (links["target"] == name), "bytes"].sum()
        graph.add_edge(name, "server", bytes=max(own - inside, 0))
    # Those outside the regions come last, so the server goes low enough for its lines to pass beneath theirs.
    places["server"] = np.array([0.0, -0.6 * shown["region"].isna().any()])
    noun = "player" if len(names) == len(everyone) else f"player ({len(names)} of {len(everyone):,})"
    return _Picture(graph, places, names, noun, "server", "Who sent to whom. Distances mean nothing.", regions)


def _peers(result: Result, links: pd.DataFrame) -> _Picture:
    names = _names(result, result.players)
    graph = _graph(links[links["kind"] == "peer"], list(names))
    caption = "Who sent to whom. Distances mean nothing."
    return _Picture(graph, _untangled(graph), names, counted(len(names), "player"), None, caption)


def _map(result: Result, links: pd.DataFrame) -> _Picture:
    """Sites stand at their coordinates if at least half have them."""
    counts = result.players["site"].value_counts()
    server = next(iter(links.loc[links["link"] == "server uplink", "target"]), None)
    regional = _regional_sites(result, links).values()
    graph = _graph(links[links["kind"] == "core"], [*counts.index, *filter(None, [server]), *regional])
    at_site = result.players.groupby("site")
    names = _site_names(graph)
    players = {site: _site_label(names[site], site, at_site.get_group(site)) for site in counts.index}
    graph = graph.subgraph(set().union(*(part for part in nx.connected_components(graph) if part & players.keys())))
    graph = _graph(nx.to_pandas_edgelist(graph).reindex(columns=["source", "target", "bytes"]), sorted(graph))
    sites = [] if result.sites is None else result.sites.dropna().itertuples()
    known = {row.site: np.array([row.longitude, row.latitude]) for row in sites if row.site in graph}
    if len({tuple(place) for place in known.values()}) < max(2, len(graph) / 2):
        if len(graph) > _MOST_UNTANGLED:
            graph = graph.edge_subgraph((a, b) for a, b, size in graph.edges(data="bytes") if size).copy()
            graph.add_nodes_from([*players, *filter(None, [server]), *regional])
        return _Picture(
            graph, _untangled(graph), players, _HOST, server, "The links between sites. Distances mean nothing."
        )
    squeeze = np.array([max(math.cos(math.radians(np.mean([y for _, y in known.values()]))), 0.3), 1])
    guessed = len(graph) - len(known)
    caption = "The links between sites, by longitude and latitude."
    if guessed:
        caption += f" Sites without coordinates ({guessed:,}) are drawn by their neighbours."
    places = _beside_neighbours(graph, {site: place * squeeze for site, place in known.items()})
    return _Picture(graph, places, players, _HOST, server, caption)


def _beside_neighbours(graph: nx.Graph, known: Places) -> Places:
    places, reach = dict(known), 0.05 * np.ptp(list(known.values()), axis=0).max()
    hops = nx.multi_source_dijkstra_path_length(graph, list(known))
    for number, site in enumerate(sorted(graph.nodes - known.keys(), key=lambda site: (hops.get(site, 0), site))):
        near = [places[other] for other in graph[site] if other in places] or list(known.values())
        places[site] = np.mean(near, axis=0) + reach * np.array([math.cos(2.4 * number), math.sin(2.4 * number)])
    return places


def busiest_links(links: pd.DataFrame) -> pd.DataFrame:
    """The physical links that carried anything, fullest first."""
    used = links[(links["kind"] != "peer") & (links["bytes"] > 0)]
    return used.fillna({"capacity_bps": math.inf}).sort_values(["utilisation", "bytes"], ascending=False)


@style()
def network(result: Result, *, peers: bool = False) -> Chart:
    """The sites and their links, or else the star or the peer graph; and under it, the busiest links.

    A serverless run on a map has both kinds of graph, and `peers` chooses that of who sent to whom.
    """
    if peers and not result.graph:
        raise InputError("this run has a server, and so no peer graph. Leave it out.", "peers")
    on_map = "site" in result.players and not peers
    links, period = accounts(result.links)
    picture = (_map if on_map else _peers if result.graph else _tree if "region" in result.players else _star)(
        result, links
    )
    names = _site_names(picture.graph)
    if on_map:
        picture = replace(picture, regions={site: names[site] for site in _regional_sites(result, links).values()})
    busiest = busiest_links(links.assign(link=link_names(result))).head(0 if peers else _MOST_BARS)
    heights = [3.1, 0.3 * len(busiest)] if len(busiest) else [3.1]
    chart = blank_chart(sum(heights) + (0.6 if len(busiest) else 0))
    grid = chart.add_gridspec(len(heights), 1, height_ratios=heights)
    axes = chart.add_subplot(grid[0])
    chart.caption = f"{picture.caption} Loads are {period}.{_draw_edges(chart, axes, picture)}"
    keys = _draw_nodes(axes, picture, on_map)
    if len(busiest):
        _draw_busiest(chart.add_subplot(grid[1]), busiest)
        chart.caption += " The bars are the busiest links, one direction each."
    chart.legend(
        *zip(*keys, strict=True), loc="outside upper center", ncols=2 if len(keys) > 3 else 3, handletextpad=0.1
    )
    labels = {picture.server: names[picture.server]} if picture.server else {}
    labels |= picture.regions
    if on_map or len(picture.players) <= _MOST_LABELS:
        labels |= picture.players
    if on_map and len(picture.graph) <= _MOST_LABELS:
        labels |= {site: names[site] for site in picture.graph if site not in labels}
    edges = list(picture.graph.edges) if picture.graph.size() <= 3 * _MOST_LABELS else []
    named = [(text, picture.places[node]) for node, text in labels.items()][:_MOST_LABELS]
    place_labels(axes, named, [(picture.places[a], picture.places[b]) for a, b in edges])
    return chart


def _draw_edges(chart: Chart, axes: Axes, picture: _Picture) -> str:
    """The heaviest go on top. Returns what the caption should add."""
    edges = list(picture.graph.edges(data="bytes"))
    Random(0).shuffle(edges)  # so that a cut among equal links spares no part of the graph
    edges = sorted(edges, key=lambda edge: edge[2])[-_MOST_EDGES:]
    sizes = np.array([size for *_, size in edges], dtype=float)
    ends = np.reshape([(picture.places[a], picture.places[b]) for a, b, _ in edges], (-1, 2, 2))
    axes.add_collection(LineCollection(list(ends[sizes == 0]), color=FAINT, linewidth=0.8, zorder=1))
    if sizes.any():
        unit, label = in_units("bytes", sizes, "Data carried, both ways", wants_log(sizes[sizes > 0]))
        loads = sizes[sizes > 0] / unit
        widths = (1 + 2.5 * loads / loads.max()) * np.clip(max(30, len(picture.graph)) / len(loads), 0.02, 1)
        norm = LogNorm() if wants_log(loads) else Normalize(0, loads.max())
        lines = LineCollection(list(ends[sizes > 0]), array=loads, cmap=SHADES, norm=norm)
        lines.set(linewidth=widths, capstyle="round")
        axes.add_collection(lines)
        bar = chart.colorbar(lines, cax=axes.inset_axes((1.01, 0.1, 0.025, 0.8)), label=label)
        number_ticks(bar.ax.yaxis)
    cut = picture.graph.number_of_edges() > _MOST_EDGES
    idle = "" if sizes.all() else " Pale links carried nothing."
    return f"{idle} Only the {_MOST_EDGES:,} heaviest are drawn." if cut else idle


def _draw_nodes(axes: Axes, picture: _Picture, on_map: bool) -> list[tuple[Artist, str]]:
    marked = {*picture.players, *picture.regions, picture.server}
    others = [node for node in picture.graph if node not in marked]
    crowd = len(picture.graph) > 60
    size = float(np.clip(250 / len(picture.players), 1, 5))
    groups: list[tuple[list[str], str, Look]] = [
        (
            others * on_map,
            "other site",
            {"marker": "o", "color": PALE, "ms": 2 if crowd else 4, "zorder": 1.9 if crowd else 3},
        ),
        (
            [picture.server] if picture.server else [],
            "server",
            {"marker": "s", "color": RED, "ms": 10, "mec": "white", "zorder": 3},
        ),
        (
            list(picture.regions),
            "regional server",
            {"marker": "D", "mec": RED, "mfc": "white", "ms": 8, "mew": 1.2, "zorder": 3},
        ),
        (list(picture.players), picture.noun, {"marker": "o", "color": INK, "ms": size, "mew": 0, "zorder": 3}),
    ]
    keys: list[tuple[Artist, str]] = []
    for nodes, name, look in groups:
        if nodes:
            x, y = np.transpose([picture.places[node] for node in nodes])
            keys.append((axes.add_line(Line2D(x, y, linestyle="", **look)), name))
    axes.margins(0.1)
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
    axes.set_axis_off()
    return keys


def _draw_busiest(axes: Axes, links: pd.DataFrame) -> None:
    limited = links["utilisation"].any()
    unit, label = (0.01, "Share of capacity used (%)") if limited else in_units("bytes", links["bytes"], "Data carried")
    remarks = [f"{Bytes(row.bytes).human()}, {BitRate(row.capacity_bps).human()}" for row in links.itertuples()]
    lengths = links["utilisation" if limited else "bytes"] / unit
    labelled_bars(axes, plain_names(links["link"], 38), lengths, remarks, BLUE)
    axes.set_xlabel(label)
    if limited and lengths.max() > 5:
        axes.set_xlim(0, max(100, lengths.max()))
