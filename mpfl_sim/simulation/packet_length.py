"""The warning that a `packet` run will take minutes. It counts work, and reads no clock."""

import math

from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Seconds
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.forecasting import predict
from mpfl_sim.simulation.packet_need import Need

_LONG_S, _LONG_BUDGET_S = 120, 900


def length_warnings(model: Model) -> list[Note]:
    if not model.scenario.network.kind.packets:
        return []
    stop, budget, need = model.scenario.stop, model.stop.rounds, Need.of(model.deployment)
    each = need.turn_s / need.turn_rounds * (model.stop.trials or 8 if model.own_timelines else 1)
    prediction = None if model.learning.searched else predict(model)
    needed = prediction.rounds_to(stop.epsilon) if prediction and stop.epsilon else None
    rounds = min(needed or budget, budget)
    if stop.time and need.round_time:
        rounds = min(rounds, math.ceil(stop.time / need.round_time))
    known = needed or not stop.epsilon
    if not (_LONG_S if known else _LONG_BUDGET_S) <= each * rounds < math.inf:
        return []
    length = Seconds(float(f"{each * rounds:.2g}")).human()
    estimate = f"will be slow to simulate: about {length} for {rounds:,} rounds"
    if not known:
        estimate = f"may be slow to simulate: about {length}, if it needs its whole budget of {rounds:,} rounds"
    sooner = "" if model.own_timelines else " (less if they come to repeat)"
    return [Note("slow-run", f"Packet by packet, this run {estimate}{sooner}.")]
