"""The `[scale]` table: factors on every resolved value, wherever it came from."""

from dataclasses import replace
from typing import Annotated, TypeVar

from pydantic import Field

from mpfl_sim.base.units import BitRate, Seconds
from mpfl_sim.inputs.links import Edge
from mpfl_sim.spec import NonNegative, Spec

Table = TypeVar("Table", bound=Spec)
_MOST = 1e9
_OfTime = Annotated[NonNegative, Field(le=_MOST)]
_OfAmount = Annotated[float, Field(strict=True, ge=1 / _MOST, le=_MOST)]


class ScaleSpec(Spec):
    latency: _OfTime = 1.0
    bandwidth: _OfAmount = 1.0
    step_time: _OfTime = 1.0
    action_size: _OfAmount = 1.0

    @property
    def in_force(self) -> dict[str, float]:
        return {key: factor for key, factor in self if factor != 1}

    def factor(self, key: str) -> float:
        """That of one of a player's keys."""
        return self.bandwidth if key in ("uplink", "downlink") else self.in_force.get(key, 1.0)

    def table(self, table: Table) -> Table:
        """A copy with its own latencies and rates scaled: those of a server, or of an event."""
        times = {key: Seconds(value * self.latency) for key, value in table if key.endswith("latency") and value}
        rates = {key: BitRate(value * self.bandwidth) for key, value in table if isinstance(value, BitRate)}
        return table.model_copy(update=times | rates)

    def edge(self, edge: Edge) -> Edge:
        """Its length stays, since the speed along it is scaled."""
        return replace(
            edge,
            latency_s=edge.latency_s and edge.latency_s * self.latency,
            bandwidth_bps=edge.bandwidth_bps and edge.bandwidth_bps * self.bandwidth,
        )
