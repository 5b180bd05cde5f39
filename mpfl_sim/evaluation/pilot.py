"""A pilot run played again: a barrier whose sizes and compute times come from a log."""

from typing import NamedTuple

import numpy as np
from simpy.events import ProcessGenerator

from mpfl_sim.base.timeline import Recorder, Timeline
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.layout import Layout
from mpfl_sim.network.message import Message
from mpfl_sim.network.network import Network

UP, DOWN = 0, 1


class Script(NamedTuple):
    sizes: np.ndarray  # by direction, round and player. NaN where nothing is sent
    compute: np.ndarray  # by round and player
    lengths: np.ndarray  # the least that each round lasts, which says how long a connection is idle
    starts: np.ndarray  # the rounds, after the first, that begin a new run with new connections


def play(layout: Layout, script: Script) -> np.ndarray:
    """The seconds that each message takes, in the shape of `script.sizes`."""
    seconds = np.full(script.sizes.shape, np.nan)
    for rounds in np.split(np.arange(len(script.lengths)), script.starts):
        _play_run(layout, script, rounds.tolist(), seconds)
    return seconds


def _play_run(layout: Layout, script: Script, rounds: list[int], seconds: np.ndarray) -> None:
    clock, (_, _, players) = Clock(), script.sizes.shape
    network = Network(clock, layout, Recorder(Timeline(), clock))

    def deliver(message: Message) -> None:
        message.content.succeed()

    channels = {
        UP: [network.channel(player, players, deliver) for player in range(players)],
        DOWN: [network.channel(players, player, deliver) for player in range(players)],
    }

    def transfer(direction: int, round: int, player: int) -> ProcessGenerator:
        if (size := float(script.sizes[direction, round, player])) >= 0:
            start, arrival = clock.now, clock.event()
            network.send(channels[direction][player], size, arrival)
            yield arrival
            seconds[direction, round, player] = clock.now - start

    def take_turn(round: int, player: int) -> ProcessGenerator:
        yield from transfer(DOWN, round, player)
        if compute_s := float(script.compute[round, player]):
            yield clock.timeout(compute_s)
        yield from transfer(UP, round, player)

    def serve() -> ProcessGenerator:
        for round in rounds:
            least = clock.timeout(float(script.lengths[round]))
            sending = np.flatnonzero((script.sizes[:, round] >= 0).any(axis=0)).tolist()
            yield clock.all_of([least, *(clock.process(take_turn(round, player)) for player in sending)])

    clock.run(clock.process(serve()))
