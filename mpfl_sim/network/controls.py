"""The congestion controls that a scenario can name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ControlKind:
    """A trait is false unless the control declares it."""

    name: str
    title: str
    hooks: str  # the module that the packets call, as `packet.congestion` describes
    formula: str  # its `Connection` class
    rate_based: bool = False  # it paces, and alone sets its window, which neither a recovery nor idling lowers
    work: float = 1.0  # what one of its packets takes to simulate, over one of CUBIC's


CUBIC = ControlKind("cubic", "CUBIC", "mpfl_sim.network.packet.cubic", "mpfl_sim.network.connection:Connection")
BBR = ControlKind(
    "bbr", "BBR", "mpfl_sim.network.packet.bbr", "mpfl_sim.network.paced:Paced", rate_based=True, work=1.3
)
CONTROLS = {kind.name: kind for kind in (CUBIC, BBR)}
