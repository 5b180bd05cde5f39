"""BBR's state machine (§4.3 of its draft): Startup, Drain, ProbeBW and ProbeRTT, and the gains of each."""

import math

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.bbr.path import bandwidth, in_flight_for, send_quantum
from mpfl_sim.network.packet.delivery import mark_app_limited
from mpfl_sim.network.packet.fields import Fields, Record
from mpfl_sim.network.packet.tables import CA_OPEN

STARTUP, DRAIN, PROBE_BW, PROBE_RTT = range(4)
HIGH_GAIN = 2 / math.log(2)
LEAST_WINDOW = 4  # BBRMinPipeCwnd
_PHASES, _UP, _DOWN = 8, 0, 1  # of ProbeBW's cycle
_GROWTH, _FLAT_ROUNDS = 1.25, 3
_MIN_RTT_S, _PROBE_RTT_S = 10.0, 0.2  # RTpropFilterLen and ProbeRTTDuration

STATE = (
    Fields(counts="mode draw prior_cwnd", marks="round_ends", flags="filled_pipe idle_restart"),
    Fields(lambda sender: not sender["bbr"]["filled_pipe"], floats="full_bw", counts="flat_rounds"),
    Fields(lambda sender: sender["bbr"]["mode"] == PROBE_BW, instants="phase_start", counts="phase"),
    Fields(lambda sender: sender["bbr"]["mode"] == PROBE_RTT, instants="probe_ends", flags="probe_round_done"),
    Fields(counts="prior_state"),  # the sender's `state` at the last acknowledgement
)


@part
def pacing_gain(bbr: Record) -> float:
    if bbr.mode == PROBE_BW and not bbr.policed_bw:
        return 1.25 if bbr.phase == _UP else 0.75 if bbr.phase == _DOWN else 1.0
    return HIGH_GAIN if bbr.mode == STARTUP else 1 / HIGH_GAIN if bbr.mode == DRAIN else 1.0


@part
def cwnd_gain(bbr: Record) -> float:
    return 2.0 if bbr.mode == PROBE_BW else 1.0 if bbr.mode == PROBE_RTT else HIGH_GAIN


@part
def target(sender: Record, rate: float, extra: int) -> int:
    """Two more while probing upwards, or a small window could not show any gain."""
    return in_flight_for(sender, rate, extra) + (2 if sender.bbr.mode == PROBE_BW and sender.bbr.phase == _UP else 0)


@part
def save_cwnd(sender: Record) -> None:
    bbr = sender.bbr
    lowered = bbr.prior_state != CA_OPEN or bbr.mode == PROBE_RTT
    bbr.prior_cwnd = max(bbr.prior_cwnd, sender.cwnd) if lowered else sender.cwnd


@part
def enter_probe_bw(bbr: Record) -> None:
    """Linux draws any phase but the one that drains. Here they are taken in strides, so that nothing is random."""
    bbr.draw = (bbr.draw + 3) % (_PHASES - 1)
    bbr.mode, bbr.phase, bbr.phase_start = PROBE_BW, (_DOWN + 1 + bbr.draw) % _PHASES, bbr.delivered_at


@part
def _in_network(sender: Record, in_flight: int, now: float) -> float:
    """What will be in flight when the next burst may leave."""
    burst = send_quantum(sender) if pacing_gain(sender.bbr) > 1 else 0
    return in_flight + burst - np.floor(bandwidth(sender.bbr) * max(sender.next_send - now, 0.0))


@part
def cycle(sender: Record, lost: int, prior_in_flight: int, now: float) -> None:
    """A phase lasts a round trip. A probe goes on until it has raised the flight, and a drain may end early."""
    bbr = sender.bbr
    gain, over = pacing_gain(bbr), now - bbr.phase_start > bbr.min_rtt
    if gain != 1:
        excess = _in_network(sender, prior_in_flight, now) - target(sender, max(gain, 1.0) * bbr.max_bw, np.int64(0))
        over = over and (lost > 0 or excess >= 0) if gain > 1 else over or excess <= 0
    if over:
        bbr.phase, bbr.phase_start = (bbr.phase + 1) % _PHASES, now


@part
def check_full_pipe(bbr: Record) -> None:
    """After each round that was not limited by the application."""
    if bbr.max_bw >= _GROWTH * bbr.full_bw:
        bbr.full_bw, bbr.flat_rounds = bbr.max_bw, 0
    else:
        bbr.flat_rounds += 1
        bbr.filled_pipe = bbr.flat_rounds >= _FLAT_ROUNDS


@part
def check_drain(sender: Record, now: float) -> None:
    bbr = sender.bbr
    if bbr.mode == STARTUP and bbr.filled_pipe:
        bbr.mode = DRAIN
    if bbr.mode == DRAIN and _in_network(sender, sender.in_flight, now) <= target(sender, bbr.max_bw, np.int64(0)):
        enter_probe_bw(bbr)


@part
def leave_probe_rtt_if_done(sender: Record, now: float) -> None:
    bbr = sender.bbr
    if now > bbr.probe_ends:
        bbr.mode, bbr.min_rtt_stamp, sender.cwnd = STARTUP, now, max(sender.cwnd, bbr.prior_cwnd)
        if bbr.filled_pipe:
            enter_probe_bw(bbr)


@part
def check_probe_rtt(sender: Record, rtt: float, new_round: bool, now: float) -> None:
    """A least round trip that has grown old is measured anew, with next to nothing in flight. A pause does as well."""
    bbr = sender.bbr
    expired = now > bbr.min_rtt_stamp + _MIN_RTT_S
    if rtt < bbr.min_rtt or (expired and rtt < np.inf):
        bbr.min_rtt, bbr.min_rtt_stamp = rtt, now
    if expired and not bbr.idle_restart and bbr.mode != PROBE_RTT:
        bbr.mode, bbr.probe_ends, bbr.probe_round_done = PROBE_RTT, np.inf, False
        save_cwnd(sender)
    bbr.idle_restart = False
    if bbr.mode != PROBE_RTT:
        return
    mark_app_limited(sender, bbr)
    if bbr.probe_ends < np.inf:
        bbr.probe_round_done |= new_round
        if bbr.probe_round_done:
            leave_probe_rtt_if_done(sender, now)
    elif sender.in_flight <= LEAST_WINDOW:
        bbr.probe_ends, bbr.round_ends = now + _PROBE_RTT_S, sender.delivered
