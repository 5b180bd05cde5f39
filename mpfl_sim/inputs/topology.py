"""A network's sites and links, as a graph file or an edge list gives them."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from mpfl_sim.base.errors import InputError, at_key, counted, in_source, listed, name_link, quoted, suggest
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.columns import Table, header_score, heading_test
from mpfl_sim.inputs.fields import Names, fold
from mpfl_sim.inputs.graph_formats import Ends, RawGraph, node_link, parse_graph
from mpfl_sim.inputs.links import (
    END_FIELDS,
    LINK_FIELDS,
    AttributeReader,
    Edge,
    Values,
    edges_of,
    gaps,
    link_fields,
    pair_directions,
    read_ends,
    split_ends,
)
from mpfl_sim.inputs.naming import Fields, Naming
from mpfl_sim.inputs.nodes import Position, is_map, read_label, read_pos, read_position
from mpfl_sim.inputs.tables import read_cells, refuse_sheet
from mpfl_sim.inputs.unread import ANYTHING, Unread, could_stand_for

TOPOHUB = "topohub:"
TOPOLOGY_FIELDS = END_FIELDS | LINK_FIELDS
_DRAWN = (
    '"pos" holds places in a drawing, not on Earth, and is not used. '
    "Lengths that were worked out from it are not real distances."
)

_Link = tuple[str, str, Values, bool]  # its sites, its values, and whether it has a direction


@dataclass(frozen=True)
class Topology:
    """Sites and links in file order. Parallel links are kept apart, and traffic can go both ways between two sites."""

    name: str
    sites: dict[str, Position | None] = field(hash=False)
    edges: tuple[Edge, ...]
    notes: tuple[str, ...] = ()
    ids: dict[str, str] = field(default_factory=dict, hash=False)  # the site of each node id in the file
    warnings: tuple[Note, ...] = ()
    unread: tuple[Unread, ...] = ()  # of the links, each with the gaps that it could fill
    unread_at_sites: tuple[Unread, ...] = ()
    loops: tuple[str, ...] = ()  # the sites whose link to themselves was left out

    @cached_property
    def names(self) -> Names:
        return Names(self.sites, f"a site of {self.name}", self.ids)


@lru_cache(maxsize=16)
def read_topology(source: InputFile | str, naming: Naming = Naming()) -> Topology:
    """Read GML, GraphML, node-link JSON, an edge list, or a name such as "topohub:sndlib/polska"."""
    if isinstance(source, str):
        return _from_graph(node_link(_from_topohub(source), _ends(naming)), source, naming)
    with in_source(source.name):
        if graph := parse_graph(source, _ends(naming)):
            return _from_graph(graph, source.name, naming)
        return _from_edge_list(source, END_FIELDS | link_fields(naming), naming)


@lru_cache(maxsize=16)
def read_structure(file: InputFile, naming: Naming = Naming()) -> Topology:
    """Only who is joined to whom, so that no length, speed or coordinate in the file is an obstacle."""
    with in_source(file.name):
        if not (graph := parse_graph(file, _ends(naming))):
            return _from_edge_list(file, END_FIELDS, naming)
        nodes = [(node, {"label": read_label(attributes)}) for node, attributes in graph.nodes]
        links = [link._replace(attributes={}, directed=False) for link in graph.links]
        return _from_graph(RawGraph(nodes, links, graph.warnings), file.name, naming)


def _ends(naming: Naming) -> Ends:
    return str(naming.columns.get("source", "source")), str(naming.columns.get("target", "target"))


def from_networkx(graph: Any) -> InputFile:
    """A networkx graph as a file, so that it can be saved and sent to a worker."""
    data = {
        "directed": graph.is_directed(),
        "nodes": [{**attributes, "id": str(node)} for node, attributes in graph.nodes(data=True)],
        "edges": [{**attributes, "source": str(a), "target": str(b)} for a, b, attributes in graph.edges(data=True)],
    }
    text = json.dumps(data, skipkeys=True, default=lambda item: getattr(item, "tolist", item.__str__)())
    return InputFile("graph.json", text.encode())


def _from_topohub(source: str) -> dict[str, Any]:
    try:
        import topohub
    except ImportError:
        raise InputError(
            f'{quoted(source)} needs the package topohub. Install the extra "mpfl-sim[topologies]".'
        ) from None
    keys = _list_networks(Path(topohub.__file__).parent / "data")
    wanted = source[len(TOPOHUB) :].strip()
    if wanted in keys:
        return topohub.get(wanted)
    in_a_group = [key for key in keys if fold(key.rpartition("/")[2]) == fold(wanted)]
    if in_a_group:
        raise InputError(f"{quoted(wanted)} lacks its group. Write {listed(TOPOHUB + k for k in in_a_group)}.")
    return topohub.get(Names(keys, "a network in topohub").find(wanted))


@lru_cache(maxsize=1)
def _list_networks(folder: Path) -> list[str]:
    """topohub has no call that lists its networks."""
    return sorted(path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("*.json"))


def _from_edge_list(file: InputFile, fields: Fields, naming: Naming) -> Topology:
    cells = split_ends(read_cells(file, naming.sheet, is_heading=heading_test(fields, naming)), naming)
    if not naming.columns and not cells.header(header_score(END_FIELDS, naming)):
        raise cells.refusal(
            'this is not GML, GraphML or node-link JSON, nor an edge list with the headings "source" and "target". '
            "For an edge list, name its columns, as in columns = { source = 1, target = 2 }."
        )
    table = Table(cells, fields, naming)
    columns = {key: table.values(key) for key in table.places if key not in END_FIELDS}
    links = [
        (a, b, {key: values[row] for key, values in columns.items() if values[row] is not None}, True)
        for row, (a, b) in enumerate(read_ends(table))
    ]
    notes = [*table.notes, *(table.describe(key, values) for key, values in columns.items()), *table.describe_unread()]
    kinds = {frozenset(values): values for _, _, values, _ in links}.values()  # of links, by the keys that they have
    unread = [Unread(name, frozenset().union(*(gaps(values, keys) for values in kinds))) for name, keys in table.unread]
    sites: dict[str, Position | None] = dict.fromkeys(site for link in links for site in link[:2])
    return _topology(file.name, sites, links, notes, table.warnings, unread=tuple(unread))


def _from_graph(graph: RawGraph, name: str, naming: Naming) -> Topology:
    refuse_sheet(naming.sheet)
    if not graph.nodes:
        raise InputError("the graph has no nodes. Add some, or name another file.")
    notes: list[str] = []
    ids = _name_sites(graph, notes)
    sites, drawn = _place_sites(graph, ids, notes)
    reader = AttributeReader(dict.fromkeys(name for link in graph.links for name in link.attributes), naming)
    links: list[_Link] = []
    for number, (a, b, attributes, directed) in enumerate(graph.links, 1):
        for end in (a, b):
            if end not in ids:
                raise InputError(f"no node has the id {quoted(end)}. {suggest(end, ids)}", f"link {number}")
        with at_key(name_link(ids[a], ids[b])):
            links.append((ids[a], ids[b], reader.read(attributes) if a != b else {}, directed))
    warnings = list(graph.warnings)
    if drawn and any(values.keys() & {"latency", "rtt", "length"} == {"length"} for _, _, values, _ in links):
        warnings.append(Note("file-drawn-lengths", _DRAWN))
    unread = tuple(reader.finish(notes, warnings))
    return _topology(name, sites, links, notes, warnings, ids=ids, unread=unread, unread_at_sites=_at_sites(graph))


def _at_sites(graph: RawGraph) -> tuple[Unread, ...]:
    """The nodes' attributes that speak of a rate, a time or a loss."""
    values: dict[str, list[str]] = {}
    for _, attributes in graph.nodes:
        for name, value in attributes.items():
            values.setdefault(name, []).append(str(value))
    found = (Unread(name, could_stand_for(name, cells)) for name, cells in values.items() if name != "label")
    return tuple(item for item in found if item.keys and item.keys != ANYTHING)


def _topology(
    name: str,
    sites: dict[str, Position | None],
    links: list[_Link],
    notes: list[str],
    warnings: list[Note],
    **more: Any,
) -> Topology:
    edges: list[Edge] = []
    arcs, loops, listed_ways = [], [], {(a, b) for a, b, _, directed in links if directed}
    for a, b, values, directed in links:
        if a == b:
            loops.append(a)
            continue
        found = edges_of(a, b, values)
        if directed and len(found) > 1 and (b, a) in listed_ways:
            raise InputError(
                "its way back is given twice, by a reverse value and as a link of its own. Keep one.", name_link(a, b)
            )
        if directed and len(found) == 1:
            arcs.append(len(edges))
        edges += found
    if loops:
        notes.append(f"Left out: {counted(len(loops), 'link')} from a site to itself.")
    pair_directions(edges, arcs, notes, warnings)
    whole = [edge for edge in edges if not edge.one_way or edge.source < edge.target]  # one direction of each
    pairs = len({frozenset((edge.source, edge.target)) for edge in whole})
    parallel = f", between {counted(pairs, 'pair')} of sites" if pairs < len(whole) else ""
    notes.insert(0, f"The graph has {counted(len(sites), 'site')} and {counted(len(whole), 'link')}{parallel}.")
    untimed = [edge for edge in whole if edge.latency_s is None and edge.length_km is None]
    placed = sum(bool(sites[edge.source] and sites[edge.target]) for edge in untimed)
    for count, what in [
        (placed, "The length of {} is the great circle between the ends."),
        (len(untimed) - placed, "No latency, length or coordinates are given for {}."),
        (sum(edge.bandwidth_bps is None for edge in whole), "No bandwidth is given for {}."),
        (sum(e.length_km == 0 and e.latency_s is None for e in whole), "A length of 0 is given for {}."),
    ]:
        if count:
            notes.append(what.format(counted(count, "link")))
    return Topology(name, sites, tuple(edges), tuple(notes), warnings=tuple(warnings), loops=tuple(loops), **more)


def _name_sites(graph: RawGraph, notes: list[str]) -> dict[str, str]:
    """A unique name for each node id: its label, with the id added where the label is shared."""
    labels: dict[str, str] = {}
    for node, attributes in graph.nodes:
        if node in labels:
            raise InputError(f"two nodes have the id {quoted(node)}. Give each its own.")
        labels[node] = read_label(attributes) or node
    uses = Counter(labels.values())
    taken = set(uses)
    renamed = [node for node, label in labels.items() if uses[label] > 1]
    for node in renamed:
        while labels[node] in taken:
            labels[node] += f" #{node}"
        taken.add(labels[node])
    if renamed:
        notes.append(f"{len(renamed)} sites share a label and get their ids too, as in {quoted(labels[renamed[0]])}.")
    return labels


def _place_sites(graph: RawGraph, ids: dict[str, str], notes: list[str]) -> tuple[dict[str, Position | None], bool]:
    """Each site's place on Earth, and whether the file has only a drawing."""
    sites: dict[str, Position | None] = {}
    for node, attributes in graph.nodes:
        with at_key(f"site {quoted(ids[node])}"):
            sites[ids[node]] = read_position(attributes)
    pos = {ids[node]: place for node, attributes in graph.nodes if (place := read_pos(attributes))}
    only_pos = bool(pos) and not any(sites.values())
    if drawn := only_pos and not is_map(list(pos.values())):
        notes.append(_DRAWN)
    elif only_pos:
        sites.update(pos)
        notes.append('Coordinates are read from "pos", longitude first.')
    unplaced = [site for site, place in sites.items() if place is None]
    if 0 < len(unplaced) < len(sites):
        notes.append(f"No coordinates are given for {counted(len(unplaced), 'site')}: {listed(unplaced)}.")
    return sites, drawn
