"""Which player held a run up, and which others would in its place."""

from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.usage import Usage

_CLOSE = 0.05  # to the bottleneck's time for an update


def bottleneck(model: Model, usage: Usage, players: pd.DataFrame) -> dict[str, Any] | None:
    """The player that held the rounds up for longest, and those whose updates take about as long.

    One of many equal players closes every round only because ties go by number. It is no bottleneck.
    """
    count = len(players)
    last = players.iloc[np.argmax(usage.held >= usage.held.max() * (1 - 1e-9))]
    share = usage.held.max() / (usage.held.sum() or 1)
    turns = usage.updates.copy()  # in which the server heard from each
    for region in model.deployment.regions:
        turns[list(region.players)] /= region.rounds
    paces = _seconds_needed(model, usage) / turns.clip(1)
    close = np.isclose(paces, paces[last["player"]], rtol=_CLOSE, atol=0)
    alike = np.flatnonzero(close | _twins(model, last["player"])).tolist()
    # Under async, the fastest closes the most rounds.
    waits = turns[last["player"]] <= 1.001 * turns.mean()
    if len(alike) == count or share < min(1.5 / model.deployment.at_work, 0.6) or not waits:
        return None
    label = f"player {last['player']}"
    if last["name"] != label or model.deployment.sites[0]:
        label += f" ({last['name'] if last['name'] != label else last['site']})"
    alike = [other for other in alike if other != last["player"]]
    return {"player": last["player"], "name": label, "share": share, "close_behind": alike}


def _overheads(model: Model, usage: Usage) -> np.ndarray:
    """They count as waiting, but wait for nobody."""
    return usage.updates * np.array([overhead.value for overhead in model.deployment.first.overheads])


def _seconds_needed(model: Model, usage: Usage) -> np.ndarray:
    """What each player's updates would have taken, had it waited for nobody."""
    server = model.game.players
    if model.scenario.sync.overlaps:
        return _seconds_under_overlap(model, usage)
    seconds = usage.seconds.sum(axis=1) - usage.state("wait") + _overheads(model, usage)
    travel = usage.seconds_between
    for region in model.deployment.regions:
        seconds[list(region.players)] += travel[region.node, server] + travel[server, region.node]
    return seconds


def _seconds_under_overlap(model: Model, usage: Usage) -> np.ndarray:
    """Two updates are under way at a time, but its machine and each of its links serve only one."""
    server, travel = model.game.players, usage.seconds_between
    trips = np.array([travel[player, server] + travel[server, player] for player in range(server)])
    working = usage.state("compute") + _overheads(model, usage)
    machine = working + usage.state("offline")
    seconds = np.maximum(machine, (working + trips) / 2)
    for link, busy in enumerate(usage.busy * usage.time):
        if (owner := model.layout.owner(link)) not in (None, server):
            seconds[owner] = max(seconds[owner], busy)
    return seconds


def _twins(model: Model, player: int) -> np.ndarray:
    """Packets that leave together queue by their players' numbers, so that equal players differ in pace."""
    scenario = model.scenario
    may_differ = model.own_timelines or model.learning.own_method or scenario.events or scenario.peers
    if not scenario.network.kind.packets or may_differ:
        return np.zeros(model.game.players, bool)
    columns = (values for key, values in model.deployment.fleet.values.items() if key != "name")
    settings = list(zip(*columns, model.local_steps, model.deployment.first.parents, strict=True))
    return np.array([own == settings[player] for own in settings])
