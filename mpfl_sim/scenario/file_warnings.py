"""Whatever was dropped or guessed in a scenario's files, and could change the answer."""

from collections.abc import Iterable, Iterator

from mpfl_sim.base.errors import counted, listed, name_link, printable, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.player_table import QUEUES
from mpfl_sim.inputs.topology import Topology, read_structure
from mpfl_sim.inputs.unread import ANYTHING, Unread, unread_warning
from mpfl_sim.network.layout import MatrixCore, RoutedCore
from mpfl_sim.protocols.comings import Availability
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.peers import match_nodes
from mpfl_sim.scenario.players import TraceSpec

_MOST_TRACES = 6  # warnings: a fleet may have a file for each player


def file_warnings(model: Model) -> list[Note]:
    """Each code begins with "file-"."""
    scenario, core, found = model.scenario, model.deployment.core, []
    if (file := scenario.players.file) and (table := scenario.players.table()):
        # A column that gives no clue to what it holds is no reason to distrust a profile.
        defaulted = frozenset(model.deployment.fleet.defaulted)
        unread = [Unread(heading, keys & defaulted if keys == ANYTHING else keys) for heading, keys in table.unread]
        found += _of(file.name, [*table.warnings, *unread_warning(unread, _unstated(model), "players")])
        if table.round_trips and isinstance(core, RoutedCore | MatrixCore):
            text = (
                f"{quoted(table.round_trips)} is read as each player's own link, and the path between sites adds to it."
            )
            remedy = 'If it is the whole way to the server, begin its name with "note".'
            found += _of(file.name, [Note("file-round-trip-added", f"{text} {remedy}")])
    if isinstance(core, RoutedCore):
        topology = core.backbone.topology
        found += [*_of(topology.name, _of_topology(model, topology)), *_opposed_links(model)]
    if isinstance(core, MatrixCore):
        found += _of(core.matrix.name, core.matrix.warnings)
        rates = [item.heading for item in core.matrix.unread if "bandwidth" in item.keys and "latency" not in item.keys]
        if rates and not scenario.network.default_bandwidth:
            why = "as a matrix has no bandwidths. Use the file as network.topology, with network.columns."
            found += _of(core.matrix.name, [Note("file-unread", f"Nothing reads {listed(rates)}, {why}")])
    if scenario.peers and isinstance(graph := scenario.peers.graph, InputFile):
        found += _of(graph.name, read_structure(graph, scenario.peers.naming).warnings)
        if (match := match_nodes(graph, scenario.peers.naming, model.deployment.labels)).in_file_order:
            found += _of(graph.name, [Note("file-node-order", f"{match.how} To match them by name, set players.name.")])
    for event in scenario.events:
        if isinstance(event, Availability):
            found += _of(event.file.name, event.spells(model.deployment.first).warnings)
    traces = list(dict.fromkeys(_of_traces(model)))
    if len(traces) > _MOST_TRACES:
        more = counted(len(traces) - _MOST_TRACES, "more warning")
        traces[_MOST_TRACES:] = [Note("file-more-warnings", f"The traces have {more}.")]
    return found + traces


def _of(name: str, warnings: Iterable[Note]) -> list[Note]:
    return [warning.about(printable(name)) for warning in warnings]


def _unstated(model: Model) -> list[str]:
    """The players' keys that fell back on a default or on a profile."""
    players = model.scenario.players
    given = table.columns if (table := players.table()) else {}
    profiled = [key for key in ("latency", "uplink", "downlink") if getattr(players, key) is None and key not in given]
    if {*profiled} & {*model.deployment.fleet.defaulted}:
        profiled.append("profile")
    idle = ("site",) if _has_queues(model) else ("site", *QUEUES)
    return [key for key in dict.fromkeys(profiled + model.deployment.fleet.defaulted) if key not in idle]


def _has_queues(model: Model) -> bool:
    return model.scenario.network.kind.packets


def _of_traces(model: Model) -> Iterator[Note]:
    for link in ("uplink", "downlink"):
        for value in model.deployment.fleet.values[link]:
            if isinstance(value, TraceSpec):
                read = value.reading(link)
                yield from _of(value.trace.name, read.warnings)
                delays = [item.heading for item in read.unread if item.keys == {"latency"}]
                if delays and "latency" in model.deployment.fleet.defaulted:
                    why = "as a trace's columns give only a rate. Set players.latency, which is 0 by default."
                    yield from _of(value.trace.name, [Note("file-unread", f"Nothing reads {listed(delays)}, {why}")])


def _of_topology(model: Model, topology: Topology) -> Iterator[Note]:
    yield from topology.warnings
    keys = ["latency", "length", "bandwidth"] + (["queue"] if _has_queues(model) else [])
    yield from unread_warning(topology.unread, keys, "network")
    unstated = set(_unstated(model))
    lossless = "loss" in unstated and not model.scenario.network.loss
    if lossless and (losses := [item.heading for item in topology.unread if "loss" in item.keys]):
        why = "network.columns has no such key. Set network.loss or players.loss."
        yield Note("file-unread", f"Nothing reads {listed(losses)}: {why}")
    if at_sites := [item for item in topology.unread_at_sites if item.keys & unstated - {"profile"}]:
        keys = sorted(unstated & set().union(*(item.keys for item in at_sites)))
        yield Note(
            "file-unread",
            f"Nothing reads the nodes' {listed(item.heading for item in at_sites)}, as network.columns names only "
            f"those of links. Set {', '.join(f'players.{key}' for key in keys)}, and the like under [server].",
        )
    if inside := {
        model.deployment.sites[a]
        for a, b in model.deployment.first.pairs
        if model.deployment.sites[a] == model.deployment.sites[b]
    } & set(topology.loops):
        text = f"The link from {listed(sorted(inside))} to itself is left out. For its delay, set players.latency."
        yield Note("file-link-to-itself", text)


def _opposed_links(model: Model) -> list[Note]:
    """Inline links each run both ways, so A to B and B to A add up."""
    ends = set()
    for link in model.scenario.network.links or ():
        a, b = model.deployment.core.site(link.source), model.deployment.core.site(link.target)
        if (b, a) in ends and a != b:
            text = (
                f"network.links has the {name_link(b, a)} in both directions. Those are two parallel links, and add "
                "up. For one link whose directions differ, keep one, and give it reverse_bandwidth."
            )
            return [Note("file-opposed-links", text)]
        ends.add((a, b))
    return []
