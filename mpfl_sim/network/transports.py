"""The transports that a scenario can name, and what the rest of the product may assume of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TransportKind:
    """A trait is false unless the transport declares it."""

    name: str
    home: str  # its `Transport` class, which only a run that uses it imports, with any compiled code
    memoryless: bool = False  # a message's time depends only on the messages under way, and never on earlier ones
    tcp: bool = False  # it has connections, windows and loss
    packets: bool = False  # it plays each packet: queues fill and drop, loss is drawn, and megabytes are slow
    checked: bool = False  # it is a formula, which packets replace or correct as far as a budget allows


IDEAL = TransportKind("ideal", "mpfl_sim.network.ideal:Ideal", memoryless=True)
TCP = TransportKind("tcp", "mpfl_sim.network.tcp:Tcp", tcp=True, checked=True)
PACKET = TransportKind("packet", "mpfl_sim.network.packet.transport:Packets", tcp=True, packets=True)
TRANSPORTS = {kind.name: kind for kind in (IDEAL, TCP, PACKET)}
