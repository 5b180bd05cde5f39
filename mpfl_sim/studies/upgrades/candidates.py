"""Which upgrades are worth a run. The cycles only nominate them: every speed-up is then simulated."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, product

import numpy as np

from mpfl_sim.network.controls import CONTROLS
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.network import MAX_STREAMS
from mpfl_sim.studies.upgrades.critical_path import KINDS, Cycle
from mpfl_sim.studies.upgrades.parameters import Parameter

MOST_SINGLES, MOST_SETS = 16, 14
_MORE_STREAMS = (4, 16)  # times as many
_TIED = 1.02  # two paces
_SLIGHT = 0.03  # of a cycle
_FEW = 3  # equal players, who are each tried alone


def equal_players(model: Model, cycles: list[Cycle]) -> list[list[int]]:
    """Groups with the same settings, slowest first. Where no draw can explain two paces, those must agree too."""
    columns = [values for key, values in model.deployment.fleet.values.items() if key not in ("name", "profile")]
    named = {getattr(event, "player", None) for event in model.scenario.events}
    groups: dict[tuple[object, ...], list[int]] = {}
    for player, cycle in enumerate(cycles):
        pace = None if model.own_timelines else f"{cycle.pace:.3g}"
        traits = model.local_steps[player], pace, player in named and (player,)
        groups.setdefault((*traits, *(values[player] for values in columns)), []).append(player)
    return sorted(groups.values(), key=lambda group: -np.mean([cycles[player].pace for player in group]))


def singles(model: Model, cycles: list[Cycle], groups: list[list[int]]) -> list[Parameter]:
    """By the share of the time that each acts on, in the cycles that close rounds and in those that nearly do."""
    paces = np.array([cycle.pace for cycle in cycles])
    # Where rounds wait for everyone, only the slowest matter. Elsewhere all do.
    nearness = (paces / (paces.max() or 1)) ** (8 if model.deployment.lockstep else 1)
    scores = Counter[Parameter]()
    for cycle, near in zip(cycles, nearness / (nearness.sum() or 1), strict=True):
        for part in cycle.parts.values():
            for parameter, seconds in part.items():
                scores[parameter] += (cycle.held + near) / 2 * seconds / cycle.pace
    spared = {player for group in groups if len(group) > _FEW for player in group[1:]}
    ranked = [parameter for parameter, _ in scores.most_common() if parameter.player(model) not in spared]
    # In a crowd no one player matters. The first is still tried, to show that.
    first = next((parameter for parameter in ranked if parameter.player(model) is not None), None)
    return [parameter for parameter in ranked if scores[parameter] > 0.002 or parameter == first][:MOST_SINGLES]


def free(model: Model) -> list[frozenset[Parameter]]:
    """Another congestion control, more streams, and both. Too many streams can hurt, so two counts are tried."""
    if not (network := model.deployment.network).kind.tcp:
        return []
    others = (place for place, control in enumerate(CONTROLS.values()) if control is not network.control)
    controls = [Parameter("network", place, "congestion_control") for place in others]
    counts = sorted({min(times * network.streams, MAX_STREAMS) for times in _MORE_STREAMS} - {network.streams})
    streams = [Parameter("network", count, "streams") for count in counts]
    return [frozenset([one]) for one in controls + streams] + list(map(frozenset, product(controls, streams[:1])))


def sets(model: Model, cycles: list[Cycle], groups: list[list[int]], factor: float) -> list[frozenset[Parameter]]:
    """Slow players hide each other, and so do the slow links of a route. These sets upgrade them together."""
    ranked: list[tuple[int, frozenset[Parameter]]] = []
    group_of = {player: number for number, group in enumerate(groups) for player in group}
    for kind in (*KINDS, None):  # None takes the longest part of each cycle
        kinds = [kind or max(KINDS, key=cycle.seconds) for cycle in cycles]
        seconds = np.array([cycle.seconds(own) for cycle, own in zip(cycles, kinds, strict=True)])
        for rank, players in enumerate(_ladder(model, cycles, groups, seconds, factor)):
            slow = frozenset(one for player in players for one in cycles[player].parameters(kinds[player]))
            # Equal players get the same, whatever each happened to draw.
            needs = {(group_of[one.number], one.key) for one in slow if one.player(model) is not None}
            own = frozenset(Parameter("node", player, key) for group, key in needs for player in groups[group])
            ranked += [(rank + 2 * (not kind), chosen) for chosen in (slow | own, own, slow - own) if len(chosen) > 1]
    return list(dict.fromkeys(parameters for _, parameters in sorted(ranked, key=lambda item: item[0])))[:MOST_SETS]


def _ladder(
    model: Model, cycles: list[Cycle], groups: list[list[int]], seconds: np.ndarray, factor: float
) -> Iterator[list[int]]:
    """The slowest players, in numbers from the fewest that can gain anything to all that the gain needs."""
    paces = [float(np.mean([cycles[player].pace for player in group])) for group in groups]
    parts = [float(seconds[group].mean()) for group in groups]
    if max(part / (pace or 1) for pace, part in zip(paces, parts, strict=True)) < _SLIGHT:
        return
    reach = max(pace - part * (1 - 1 / factor) for pace, part in zip(paces, parts, strict=True))
    order = [player for group in groups for player in group]
    each = [pace for group, pace in zip(groups, paces, strict=True) for _ in group]
    needed, tied = sum(pace > reach * 1.001 for pace in each), sum(pace * _TIED >= each[0] for pace in each)
    steps = np.cumsum([len(list(same)) for _, same in groupby(each)])  # no group is split
    exact = model.deployment.lockstep and not model.own_timelines
    most = needed if exact else len(order)
    fewest = min(max(tied, 2), most)
    for count in dict.fromkeys((most, fewest, needed, round((fewest * most) ** 0.5))):
        if count:
            yield order[: steps[np.searchsorted(steps, count)]]
