"""What makes `tcp` give the answer of `packet`: packets where they matter and the work allows, and what they show.

All of it is a function of the deployment alone. The work is counted, so a scenario gives one result on any machine.
"""

import math
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from threading import RLock
from weakref import WeakKeyDictionary

from mpfl_sim.network.corrected import Corrected, Correction, Cycles, Guide, Pair, Trip
from mpfl_sim.network.layout import RoutedCore
from mpfl_sim.network.network import Carrier
from mpfl_sim.protocols.events import AccessChange, LinkEvent, ScriptedEvent
from mpfl_sim.scenario.deployment import Deployment, Work
from mpfl_sim.scenario.learning import fingerprint
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import MAX_ROUNDS
from mpfl_sim.simulation.correction import RESERVE_S, learn
from mpfl_sim.simulation.opening import Opening
from mpfl_sim.simulation.packet_need import Need
from mpfl_sim.simulation.probe import Probe

BUDGET_S = 5.0  # of one core
_MOST_PHASES, _MOST_KEPT = 4, 12
_FEW_ROUNDS = 1000  # a longer budget of rounds does not bear on the check
_UNTIMED = (
    "name",
    "stop",
    "output",
    "trials",
    "draws",
    "precision",
    "variants",
    "sweep",
    "cost",
    "algorithm",
    "events",
)
Phase = tuple[ScriptedEvent, ...]  # the changes to the network that are in force

_checks: OrderedDict[Hashable, "PacketCheck"] = OrderedDict()
_keys: WeakKeyDictionary[Deployment, Hashable] = WeakKeyDictionary()
_lock = RLock()


def _horizon(deployment: Deployment) -> int:
    """By the scenario, since a search times the same deployment for other numbers of rounds."""
    scenario = deployment.scenario
    rounds = scenario.stop.rounds or scenario.algorithm.local_steps.rounds or MAX_ROUNDS
    return MAX_ROUNDS if rounds >= _FEW_ROUNDS and scenario.algorithm.local_steps.steady else rounds


def _key(deployment: Deployment) -> Hashable:
    """Equal where the timing is, whatever the step size. A new key of a scenario is part of it by default."""
    scenario, core = deployment.scenario, deployment.core
    tables = {key: table for key, table in scenario if key not in _UNTIMED}
    tables |= {"events": deployment.events, "algorithm": scenario.algorithm.model_copy(update={"step_size": None})}
    tables["network"] = deployment.network  # which an upgrade may have changed
    links = repr(core.backbone.hops) if isinstance(core, RoutedCore) else tuple(core.capacities)
    changes = links, tuple(deployment.factors.items()), deployment.packet_budget
    return fingerprint(tables), tuple(deployment.workload.game.dims), _horizon(deployment), *changes


def check_of(deployment: Deployment, gradients: float = 1.0) -> "PacketCheck | None":
    """None where the transport has no check, or it is turned off."""
    if not (deployment.network.kind.checked and deployment.network.packet_check and deployment.packet_budget):
        return None
    with _lock:
        if deployment not in _keys:
            _keys[deployment] = _key(deployment)
        key = _keys[deployment], gradients
        _checks[key] = check = _checks.pop(key, None) or PacketCheck(deployment, gradients)
        if len(_checks) > _MOST_KEPT:
            _checks.popitem(last=False)
        return check


class PacketCheck:
    """Of one deployment, on the scenario's own seed. A user's method is taken to use so many `gradients` a step.

    A timeline that is not random follows the probe's exactly. Each state in which scripted events leave the network
    is a phase, with a correction of its own.
    """

    def __init__(self, deployment: Deployment, gradients: float) -> None:
        workload, self.gradients = deployment.workload._replace(rounds=_horizon(deployment)), gradients
        self._whole = whole = replace(deployment, seed=deployment.scenario.seed, workload=workload)
        self._probes: dict[int | None, Probe] = {}
        self.corrections: dict[int, Correction] = {}  # by the phase's place
        self.need = Need.of(whole if whole.scripted == list(whole.events) else self._in(()))
        layout, self._budget_s = whole.first.layout, BUDGET_S * whole.packet_budget
        varied = bool(layout.traces) or not workload.steady
        # A barrier under loss takes the mean of several timelines. Other schedules depend on how the losses fall.
        self.followed = not (whole.random or whole.intermittent) and not (
            layout.lossy and whole.sync.in_lockstep(whole.parties)
        )
        self.repeats = self.followed and not varied
        if whole.events and self.followed:
            self._budget_s *= 2 / 3  # its phases may need as much again
        if whole.random and not whole.scenario.algorithm.timing_is_blind:
            self._budget_s /= 2  # its first messages go before its gradients are known
        # Round 0 is half a turn, and may be all that a run has. A search has no use for less than a further round.
        self.affordable = self.need.turn_s * (0.5 if whole.packet_budget == 1 else 1.5) <= self._budget_s

    @property
    def used(self) -> bool:
        return self.affordable and not self.need.exact

    @cached_property
    def _phases(self) -> tuple[list[float], list[int], list[Phase]]:
        """When the network changes, the phase that follows each change, and those phases: the few longest."""
        changes = [event for event in self._whole.scripted if isinstance(event, LinkEvent | AccessChange)]
        times = sorted({0.0, *(float(time) for event in changes for time in (event.at, event.until) if time)})
        states = [
            frozenset(k for k, event in enumerate(changes) if event.at <= time < (event.until or math.inf))
            for time in times
        ]
        lengths = dict.fromkeys(states, 0.0)
        for state, (start, end) in zip(states, pairwise([*times, math.inf]), strict=True):
            lengths[state] += end - start
        kept = sorted(lengths, key=lengths.__getitem__, reverse=True)[:_MOST_PHASES]
        nearest = [min(range(len(kept)), key=lambda place: len(kept[place] ^ state)) for state in states]
        return times, nearest, [tuple(changes[k] for k in sorted(state)) for state in kept]

    @property
    def _phase_budget_s(self) -> float:
        return self._budget_s / len(self._phases[2])

    def _in(self, phase: Phase) -> Deployment:
        """With nobody ever offline, which would only add noise."""
        events = tuple(event.model_copy(update={"at": 0.0, "until": None}) for event in phase)
        return replace(self._whole, events=events)

    @contextmanager
    def _probe(self, phase: int | None = None) -> Iterator[Probe]:
        """That of a phase, or else of the timeline itself. One that was interrupted in mid-step starts again."""
        key = phase if self._whole.events else None
        with _lock:
            if (probe := self._probes.pop(key, None)) is None:
                deployment = self._whole if key is None else self._in(self._phases[2][key])
                learnt_from = key is not None or not (self.repeats or self._whole.events)
                budget_s = self._budget_s if key is None else self._phase_budget_s
                probe = Probe(deployment, self.gradients, budget_s, RESERVE_S if learnt_from else 0.0)
            yield probe
            self._probes[key] = probe

    def trip(self, pair: Pair, number: int) -> Trip | None:
        with self._probe() as probe:
            return probe.trip(pair, number)

    def opening(self, rounds: float = math.inf) -> Opening:
        """By packets, with that round in it if the budget allows."""
        with self._probe(None if self.followed else self._phases[1][0]) as probe:
            return probe.play(rounds)

    @cached_property
    def cycles(self) -> Cycles | None:
        with self._probe() as probe:
            return probe.cycles()

    def correction(self, now: float) -> Correction:
        times, places, phases = self._phases
        if (place := places[bisect_right(times, now * (1 + 1e-12)) - 1]) not in self.corrections:
            with self._probe(place) as probe:
                self.corrections[place] = learn(self._in(phases[place]), probe, self.gradients, self._phase_budget_s)
        return self.corrections[place]

    def learn_all(self) -> dict[int, Correction]:
        for time in self._phases[0]:
            self.correction(time)
        return self.corrections

    def work_s(self, rounds: float) -> float:
        """Roughly what so many rounds cost in packets, whoever has paid for them."""
        marks = self.opening(rounds).marks[: math.ceil(rounds) + 1]
        return min(marks[-1].work_s * (1 if self.followed else 8), self._budget_s) if marks else self._budget_s

    def describe(self, rounds: float) -> dict[str, float] | None:
        """Of a run that had so many rounds: those that packets played, and their time over the formula's."""
        marks = self.opening(rounds).marks
        whole = self._whole if self.followed else self._in(self._phases[2][self._phases[1][0]])
        formula, last = Opening(whole, 0, self.gradients), min(len(marks) - 1, int(rounds))
        while len(formula.marks) <= last and formula.next_round(self._budget_s / 4):
            pass
        if (reach := min(last, len(formula.marks) - 1)) < 0 or not formula.marks[reach].time:
            return None
        return {"rounds": last, "ratio": marks[reach].time / formula.marks[reach].time}


class Follower(Guide):
    """One timeline's use of the check."""

    def __init__(self, deployment: Deployment, trial: int, check: PacketCheck) -> None:
        self._deployment, self._trial, self.check, self._watched = deployment, trial, check, False

    @staticmethod
    def of(deployment: Deployment, trial: int) -> "Follower | None":
        check = check_of(deployment)
        return Follower(deployment, trial, check) if check and check.used else None

    @property
    def carrier(self) -> Carrier:
        return partial(Corrected, self)

    def watching(self, work: Work) -> Work:
        """A method's first update says how long its connections are idle, and so which check holds."""

        def watched(player: int, version: int, steps: int) -> float:
            taken = work(player, version, steps)
            if not self._watched and taken:
                self._watched, gradients = True, taken / steps
                if self._trial or self._deployment.random:  # many timelines must share a few checks
                    gradients = 2.0 ** round(math.log2(gradients))
                self.check = check_of(self._deployment, gradients) or self.check
            return taken

        return watched

    def trip(self, pair: Pair, number: int) -> Trip | None:
        return self.check.trip(pair, number) if self.check.followed else None

    def ends_at(self) -> float:
        marks = self.check.opening().marks if self.check.followed else []
        return marks[-1].time if marks else 0.0

    def cycles(self) -> Cycles | None:
        return self.check.cycles if self.check.repeats else None

    def correction(self, now: float) -> Correction:
        return self.check.correction(now)


def _with_budget(share: float, model: Model) -> Deployment:
    return replace(model.deployment, packet_budget=share)


def with_budget(model: Model, share: float) -> Model:
    """For a search. With no share of the budget, it has the formula alone."""
    return model.redeployed(partial(_with_budget, share)) if model.deployment.network.kind.checked else model


def _teach(corrections: dict[int, Correction], model: Model) -> Deployment:
    if check := check_of(model.deployment):
        check.corrections = check.corrections | corrections
    return model.deployment


def taught(model: Model) -> Model:
    """With the corrections of its random timing on board, so that no other process need play packets for it."""
    check = check_of(model.deployment) if model.deployment.random and model.learning.timing_is_blind else None
    return model.redeployed(partial(_teach, check.learn_all())) if check and check.used else model
