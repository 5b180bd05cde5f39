"""The `[server]` and `[network]` tables, and the core that lies between the access links."""

from dataclasses import replace
from math import inf
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from mpfl_sim.base.errors import InputError, at_key, counted, listed, quoted, suggest
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.links import Edge, edges_of
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.inputs.rtt import PAIR_FIELDS, read_rtt_matrix
from mpfl_sim.inputs.topology import TOPOHUB, TOPOLOGY_FIELDS, Topology, from_networkx, read_topology
from mpfl_sim.network.backbone import Backbone
from mpfl_sim.network.controls import CONTROLS, CUBIC, ControlKind
from mpfl_sim.network.layout import Access, Core, MatrixCore, RoutedCore, Setting
from mpfl_sim.network.linux import QUEUE_PACKETS, SEGMENT_BYTES
from mpfl_sim.network.transports import TRANSPORTS, TransportKind
from mpfl_sim.scenario.scale import ScaleSpec
from mpfl_sim.spec import (
    Count,
    File,
    Flag,
    Name,
    NonNegative,
    Positive,
    Queue,
    Rate,
    Spec,
    Time,
    read_file,
    read_loss,
    read_size,
)

MAX_STREAMS = 64
# Their defaults are not false, and they have no effect on the ideal transport.
TCP_KEYS = ("congestion_control", "streams", "restart_after_idle", "packet_check")


class HostSpec(Spec):
    """How the server, or a regional one, is attached."""

    site: Name | None = None
    latency: Time = Seconds(0)
    uplink: Rate = BitRate(inf)
    downlink: Rate = BitRate(inf)
    uplink_queue: Queue | None = None
    downlink_queue: Queue | None = None

    def access(self, site: str) -> Access:
        latency, uplink, downlink = map(Setting, (float(self.latency), self.uplink / 8, self.downlink / 8))
        queues = self.uplink_queue, self.downlink_queue or QUEUE_PACKETS
        return Access(site, latency, uplink, downlink, queues=queues)


class ServerSpec(HostSpec):
    aggregate_time: Time = Seconds(0)
    sends: Literal["others", "joint", "needed"] = "others"


class LinkSpec(Spec):
    source: Name
    target: Name
    latency: Time | None = None
    length_km: NonNegative | None = None
    bandwidth: Rate | None = None
    reverse_latency: Time | None = None
    reverse_bandwidth: Rate | None = None
    queue: Queue | None = None

    def edges(self, source: str, target: str) -> list[Edge]:
        """Between these sites, which are its own as the topology spells them."""
        return edges_of(source, target, {key.removesuffix("_km"): value for key, value in self if value is not None})


def _read_window(value: Any) -> Bytes | str:
    if str(value).strip().casefold() == "unlimited":
        return "unlimited"
    if (window := read_size(value)) < SEGMENT_BYTES:
        raise InputError(f'{window} is under one segment. Give {SEGMENT_BYTES} B or more, or "unlimited".')
    return window


def _read_control(value: Any) -> str:
    if (name := str(value).strip().casefold()) not in CONTROLS:
        raise InputError(f"{quoted(value)} is not a congestion control that is modelled. {suggest(name, CONTROLS)}")
    return name


def _read_topology_source(value: Any) -> InputFile | str:
    if hasattr(value, "nodes") and hasattr(value, "edges"):
        return from_networkx(value)
    return value if isinstance(value, str) and value.lower().startswith(TOPOHUB) else read_file(value)


class NetworkSpec(NamesColumns):
    transport: Literal["ideal", "tcp", "packet"] = "tcp"
    congestion_control: Annotated[str, PlainValidator(_read_control)] = CUBIC.name
    streams: Annotated[Count, Field(le=MAX_STREAMS)] = 1
    window: Annotated[Bytes | str, PlainValidator(_read_window)] | None = None
    restart_after_idle: Flag = True
    packet_check: Flag = True
    loss: Annotated[float, PlainValidator(read_loss)] = 0.0
    links: tuple[LinkSpec, ...] | None = None
    topology: Annotated[InputFile | str, PlainValidator(_read_topology_source)] | None = None
    rtt_matrix: File | None = None
    default_bandwidth: Rate | None = None
    default_latency: Time | None = None
    km_per_ms: Annotated[Positive, Field(ge=1e-6)] = 200.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rtt_matrix and self.routed:
            raise InputError("a matrix is used without routing. Keep it, or the topology and links.", "rtt_matrix")
        fields = PAIR_FIELDS if self.rtt_matrix else TOPOLOGY_FIELDS if self.topology else None
        self.check_naming(fields, "network.topology or rtt_matrix")
        return self

    @property
    def kind(self) -> TransportKind:
        return TRANSPORTS[self.transport]

    @property
    def control(self) -> ControlKind:
        return CONTROLS[self.congestion_control]

    @property
    def window_bytes(self) -> float | None:
        return inf if self.window == "unlimited" else None if self.window is None else float(self.window)

    @property
    def routed(self) -> bool:
        return bool(self.topology or self.links)

    def backbone(self, scale: ScaleSpec) -> Backbone:
        """Inline links add to the topology's."""
        with at_key("topology"):
            base = read_topology(self.topology, self.naming) if self.topology else Topology("network.links", {}, ())
        sites, edges = dict(base.sites), list(base.edges)
        for link in self.links or ():
            ends = [_site_or_new(base, name) for name in (link.source, link.target)]
            sites |= {end: sites.get(end) for end in ends}
            edges += link.edges(*ends)
        notes = base.notes
        if self.topology and (new := [site for site in sites if site not in base.sites]):  # perhaps mistyped
            notes += (f"network.links adds {counted(len(new), 'site')} that the file lacks: {listed(new)}.",)
        topology = replace(base, sites=sites, edges=tuple(map(scale.edge, edges)), notes=notes)
        scaled, km_per_ms = scale.table(self), self.km_per_ms / scale.latency if scale.latency else inf
        return Backbone(topology, scaled.default_latency, scaled.default_bandwidth, km_per_ms)

    def place(self, players: list[str | None], hosts: dict[str, HostSpec], scale: ScaleSpec) -> tuple[Core, list[str]]:
        """The core, and each node's site by its own name there. `hosts` are the servers, by their keys."""
        nodes = [("players.site", name) for name in players] + [
            (f"{key}.site", host.site) for key, host in hosts.items()
        ]
        if not self.routed and not self.rtt_matrix:
            for key, name in nodes:
                if name is not None:
                    with at_key(key):
                        Core().site(name)
            return Core(), [""] * len(nodes)
        with at_key("network"):
            with at_key("rtt_matrix"):
                matrix = self.rtt_matrix and read_rtt_matrix(self.rtt_matrix, self.naming)
            chart = replace(matrix, factor=scale.latency) if matrix else self.backbone(scale)
        sites = []
        for key, name in nodes:
            with at_key(key):
                if name is None:
                    raise InputError("this key is missing. On this network, each server and player needs a site.")
                sites.append(chart.site(name))
        if isinstance(chart, Backbone):
            return RoutedCore(chart), sites
        return MatrixCore(chart, sites, scale.bandwidth * (self.default_bandwidth or inf) / 8), sites


def _site_or_new(topology: Topology, name: str) -> str:
    try:
        return topology.names.find(name)
    except InputError:
        return name
