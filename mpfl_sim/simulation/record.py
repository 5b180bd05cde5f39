"""Playing timelines, and what is kept of them: a row for each, and sums of all else, so that memory stays flat."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from mpfl_sim.base.notes import Note
from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.learning.replay import NoReplay
from mpfl_sim.scenario.cost import CostSpec
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.warnings import unpriced_gradient
from mpfl_sim.simulation.crossing import Interval
from mpfl_sim.simulation.engine import Observer, Run, replay_of
from mpfl_sim.simulation.history import KEPT_TIMELINES, MAX_SPANS, History, Spans
from mpfl_sim.simulation.ledger import Accounts
from mpfl_sim.simulation.stop_rule import Ending, KnownRounds, StopRule
from mpfl_sim.simulation.usage import Usage
from mpfl_sim.simulation.verdict import Verdict, judge
from mpfl_sim.simulation.work import work_s

_MOST_ACTION_NUMBERS = 1 << 22


class Spent(NamedTuple):
    """By some instant of one timeline. All is infinite at an instant that never came."""

    time: float = math.inf
    rounds: float = math.inf
    bytes: float = math.inf
    money: float | None = math.inf
    energy: float | None = math.inf

    @classmethod
    def of(cls, run: Run, accounts: Accounts, time: float, rounds: float) -> Self:
        model = run.model
        energy = (model.scenario.cost or CostSpec()).energy_j(
            float(accounts.computing.sum()), time * model.game.players
        )
        return cls(time, rounds, accounts.bytes, accounts.money(model.deployment.prices), energy)


class Learnt(NamedTuple):
    """What the learning did on one timeline. Timelines that share their rounds share this."""

    ending: Ending
    verdict: Verdict
    crossing: float  # the round, or infinity
    noise: Interval  # of that round, from the draws, in rounds
    length: float
    errors: np.ndarray  # of each draw at the end
    curve: np.ndarray  # the rows of its history
    actions: np.ndarray
    warnings: tuple[Note, ...]
    own_steps: bool  # whether a user's method did without τ


class Timeline(NamedTuple):
    ending: Ending
    to_epsilon: Spent
    whole: Spent
    error: float
    noise: Interval  # in rounds
    work_s: float  # what it took to simulate, as counted


@dataclass
class Record:
    """Of one timeline or several, in order."""

    timelines: list[Timeline]
    whole: Usage
    explained: Usage  # up to ε, or the whole of a timeline that missed it
    verdicts: dict[Ending, Verdict]  # of the first timeline with each ending
    warnings: dict[Note, None]
    histories: list[np.ndarray]
    actions: list[np.ndarray]
    # These are of the first timeline alone.
    learnt: Learnt | None = None
    interval: Interval = (None, None)  # of its time to ε, from the draws
    crossings: tuple[np.ndarray, ...] = ()  # each draw's own first: its round and its time
    spans: list[tuple] = field(default_factory=list)
    packet_check: dict[str, float] | None = None

    def add(self, later: Self) -> None:
        self.timelines += later.timelines
        self.whole, self.explained = self.whole + later.whole, self.explained + later.explained
        self.verdicts, self.warnings = later.verdicts | self.verdicts, self.warnings | later.warnings
        self.histories += later.histories
        self.actions += later.actions


def play(
    model: Model,
    trial: int = 0,
    prediction: Forecast | None = None,
    learnt: Learnt | None = None,
    observers: Sequence[Observer] = (),
    around: Callable[[Run], AbstractContextManager] = nullcontext,
) -> Record:
    """One timeline. Given what was `learnt` on another, only its timing is simulated."""
    history, spans = History(model), Spans(model)
    kept = trial < KEPT_TIMELINES or model.scenario.output.every
    rule = KnownRounds(model, learnt.crossing, learnt.length, learnt.ending) if learnt else StopRule(model, prediction)
    run = Run(
        rule,
        [*([history] if kept else ()), *([] if trial else [spans]), *observers],
        trial,
        replay=NoReplay() if learnt else replay_of(model, trial, metrics=bool(kept)),
    )
    with around(run):
        dip, rows = run.execute().reached, history.rows()
        if learnt is None:
            learnt = _learnt(run, rows)
        elif kept:
            rows["error"][:, 0] = np.interp(rows["round"], learnt.curve["round"], learnt.curve["error"][:, 0])
            for place, known in enumerate(learnt.curve["metrics"][:, 0].T):
                rows["metrics"][:, 0, place] = np.interp(rows["round"], learnt.curve["round"], known)
        whole = Usage.of(run, run.final)
        to_epsilon = Spent.of(run, dip.accounts, dip.time, dip.rounds) if dip else Spent()
        spent = Spent.of(run, run.final, run.final.time, run.rounds)
        actions = learnt.actions[[trial % model.draws]] if model.own_timelines else learnt.actions
        record = Record(
            [Timeline(learnt.ending, to_epsilon, spent, float(learnt.errors.mean()), learnt.noise, work_s(run))],
            whole,
            Usage.of(run, dip.accounts) if dip else whole,
            {learnt.ending: learnt.verdict},
            dict.fromkeys(learnt.warnings),
            [rows] if kept else [],
            [actions] if trial < max(_MOST_ACTION_NUMBERS // actions.size, 8) else [],
        )
    if not trial:
        record.learnt, record.spans, record.crossings = learnt, spans.rows, (rule.own_rounds, rule.own_times)
        record.interval = rule.crossing.interval() if rule.crossing else (None, None)
        record.warnings |= dict.fromkeys(_of_spans(model, spans))
        if run.timing.follower and run.ending != "interrupted":
            record.packet_check = run.timing.follower.check.describe(dip.rounds if dip else run.rounds)
    return record


def _learnt(run: Run, rows: np.ndarray) -> Learnt:
    assert run.ending
    noise = run.rule.crossing.interval("number") if run.rule.crossing else (None, None)
    crossing, warnings = run.reached.rounds if run.reached else math.inf, tuple(_late_warnings(run))
    actions, own_steps = run.replay.actions(), isinstance(run.replay, LiveReplay) and run.replay.own_steps
    return Learnt(run.ending, judge(run), crossing, noise, run.rounds, run.errors, rows, actions, warnings, own_steps)


def _late_warnings(run: Run) -> Iterator[Note]:
    """Those that only a finished run can give."""
    stop = run.model.scenario.stop
    if run.ending == "rounds" and stop.time and not (stop.rounds or stop.epsilon):
        yield Note(
            "short-budget", f"The budget of {run.rounds:,.0f} rounds ran out before stop.time. Raise stop.rounds."
        )
    if run.reached and run.rule.cut_short:
        what = (
            "confirmed, so it may be a lucky dip and far too early"
            if run.model.learning.noisy
            else "given its interval"
        )
        budget = "stop.time" if run.timing.ending == "time" else "stop.rounds"
        yield Note("unconfirmed", f"The budget ran out before the crossing was fully {what}. Raise {budget}.")
    if isinstance(run.replay, LiveReplay) and run.replay.took_full:
        yield from unpriced_gradient(run.model)


def _of_spans(model: Model, spans: Spans) -> Iterator[Note]:
    if model.scenario.output.spans and not spans.rows:
        yield Note(
            "no-spans", "The run ended before the spans were to begin, so there are none. Lower output.spans_from."
        )
    if len(spans.rows) >= MAX_SPANS:
        yield Note("many-spans", f"Only the first {MAX_SPANS:,} spans were kept. Lower output.spans.")
