"""Why a run ended as it did, and what to do about it.

Advice names a cause that is known to hold, and only changes that the scenario accepts and has not made.
"""

import math
from dataclasses import dataclass

from mpfl_sim.base.errors import counted, name_players
from mpfl_sim.base.scores import value_text
from mpfl_sim.base.units import short
from mpfl_sim.protocols.comings import Availability
from mpfl_sim.scenario.schema import MAX_ROUNDS
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.forecasting import remedy, stable_under_a_barrier
from mpfl_sim.simulation.settling import FEWEST_UPDATES, ROUND_OFF

_REPELS = (
    "No step converges in this game: gradient play leaves its equilibrium, or circles it. Change the game or, "
    "if it circles, try algorithm.extrapolation = 1."
)


@dataclass(frozen=True)
class Verdict:
    outcome: str
    advice: str | None = None
    level: float | None = None


def judge(run: Run) -> Verdict:
    if run.ending == "reached":
        return Verdict("reached")
    if run.ending == "diverged":
        return Verdict("diverged", _instability(run))
    if run.ending == "stalled":
        return Verdict("stalled", _stall(run))
    if run.rule.crossing is None:
        return Verdict("budget")
    if run.ending == "interrupted":
        return Verdict("budget", "The run was interrupted before it could reach ε. Run it again to the end.")
    if level := run.rule.settled(run):
        return _floor(run, level)
    return Verdict("budget", _unfinished(run))


def _behind(run: Run, pairs: list[tuple[int, int]]) -> list[int]:
    """The players that reach the server only through these pairs of nodes."""
    lower, upper = {a for a, _ in pairs}, {b for a, b in pairs if a == run.model.game.players}
    return [
        player for player, parent in enumerate(run.model.deployment.first.parents) if player in lower or parent in upper
    ]


def _parties_left(run: Run) -> int:
    """Of those that the server deals with. A region is lost with any of its players."""
    parents, server = run.model.deployment.first.parents, run.model.game.players
    lost = {player if parents[player] == server else parents[player] for player in _behind(run, run.absent())}
    return run.model.deployment.parties - len(lost)


def _repels(run: Run) -> bool:
    """That is known of gradient play alone. Extrapolation, for one, can tame a rotation."""
    return not run.model.learning.own_method and not run.model.training.sgd.extrapolation and run.model.game.repels


def _attracts(run: Run) -> bool:
    """Whether a small enough step is known to converge. A Python game may be beyond checking."""
    game = run.model.game
    checked = game.solved and game.has_exact and not game.constrained
    return (run.model.learning.constants.mu or 0) > 0 or (checked and not game.repels)


def _absence(run: Run) -> str | None:
    """Who is offline or cut off for good."""
    gone, pairs = [a for a, b in run.absent() if a == b], [(a, b) for a, b in run.absent() if a != b]
    facts = [f"{name_players(gone)} went offline for good"] if gone else []
    if run.model.scenario.peers:
        facts += [f"player {a} is cut off from player {b}" for a, b in pairs[:3]]
    elif cut := _behind(run, pairs):
        facts.append(f"{name_players(cut)} {'is' if len(cut) == 1 else 'are'} cut off from the server")
    return " and ".join(facts) or None


def _stall(run: Run) -> str:
    scenario, absence, other_way = run.model.scenario, _absence(run), ""
    if run.timing.protocol.futile:
        return "Players go offline before they can finish an update. Lower local_steps, or set abandon = false."
    if not absence:
        return "Nothing more can happen: the schedule waits for players that it has not invited. Change sync.kind."
    if run.ledger.totals["round"] < 0:
        other_way = ", or let it begin later: under this schedule, round 0 waits for everyone"
    elif scenario.sync.places and not (scenario.regions or run.model.deployment.abandons) and _parties_left(run):
        other_way = ", or free their places with abandon = true"
    elif not scenario.peers and (left := _parties_left(run)):
        change = 'sync.kind = "deadline" and a sync.deadline'
        change = f"sync.count = {left}" if scenario.sync.least() > left else change
        other_way = f", or carry on without them{' and their regions' if scenario.regions else ''} with {change}"
        other_way += ". Their last actions then stand, which may hold the error above ε"
    tabled = any(isinstance(event, Availability) for event in scenario.events)
    cure = "Give the table more spells or a period" if tabled else "Give the event an end (until)"
    return f"Nothing more can happen: {absence}. {cure}{other_way}."


def _smaller_step(run: Run) -> str:
    model = run.model
    if fix := remedy(model):
        return f"Lower algorithm.step_size: use {fix}"
    lower = f"Lower algorithm.step_size from {max(model.step_sizes):.4g}"
    may_tune = model.stop.epsilon and not model.learning.step_was_searched
    return f'{lower}, or set it to "tuned"' if may_tune else lower


def _instability(run: Run) -> str:
    model, stalest = run.model, run.ledger.totals["staleness_max"]
    scenario, causes, cures = model.scenario, [], []
    if model.learning.own_method:
        return f"{_smaller_step(run)}, or check the method."
    if step := getattr(scenario.algorithm, "server_step", None):
        return f"{_smaller_step(run)}, or lower algorithm.server_step from {step:g}: stale changes need a small one."
    if _repels(run) and not remedy(model):
        return _REPELS
    if scenario.peers and scenario.peers.protocol == "gossip":
        causes.append("Staleness (under gossip each player works from old estimates)")
        cures.append('peers.protocol = "relay"' + ("" if scenario.peers.wait else " and peers.wait = true"))
    elif scenario.sync.overlaps:
        causes.append("Overlap (each update works from actions that are one round older)")
        cures.append("sync.overlap = false")
    elif not scenario.sync.in_lockstep(model.deployment.parties):
        causes.append(f"Staleness (of up to {counted(stalest, 'round')})" if stalest else "The schedule")
        cures.append('sync.kind = "barrier"')
    if repeating := [number for number, region in enumerate(model.deployment.regions) if region.rounds > 1]:
        causes.append(f"{'f' if causes else 'F'}reezing the outside players for several regional rounds")
        cures += [f"regions[{number}].rounds = 1" for number in repeating]
    if not scenario.compression.exact:
        causes.append("compression" if causes else "Compression")
        cures.append('compression.kind = "none"')
    if not causes or not stable_under_a_barrier(model):
        weight = model.training.sgd.extrapolation
        also = f" and an extrapolation of {weight:g}" if weight else ""
        unless = "" if _attracts(run) else " If no step helps, gradient play does not converge in this game."
        return f"The step {'may be' if unless else 'is'} too large for this τ{also}. {_smaller_step(run)}.{unless}"
    cure = "" if run.absent() else f", or set {' and '.join(cures)}"
    return f"{' or '.join(causes)} makes this step unstable, which it otherwise is not. {_smaller_step(run)}{cure}."


def _off_target(run: Run) -> str:
    """What holds a shared model away from its target, and the cures."""
    model, deployment, found = run.model, run.model.deployment, {}
    if max(model.local_steps) > 1:
        found["FedAvg's drift"] = "lower local_steps"
    if model.learning.noisy:
        found["gradient noise"] = "lower step_size"
    if not deployment.sync.in_lockstep(deployment.parties):
        found["rounds that leave players out"] = "lower algorithm.server_step"
    if any(region.rounds > 1 for region in deployment.regions):
        found["the regions' own rounds"] = "lower those"
    if deployment.workload.compressed:
        found["what compression leaves out of each change"] = "compress less"
    return f"{', with '.join(found)}. {', or '.join(found.values()).capitalize()}"


def _floor(run: Run, level: float) -> Verdict:
    model, measure = run.model, run.model.training.measure
    subject, value = ("the error", short(level)) if measure.vanishes else ("it", value_text(measure.kind, level))
    at = f"{subject.capitalize()} settled at {value}"
    if absence := _absence(run):
        return Verdict("plateau", f"{at} because {absence}. End that event with until, or raise ε above that.", level)
    if measure.misses(model.stop.epsilon):
        return Verdict("plateau", f"{at}, and {measure.limit_text()}. Raise stop.epsilon, or change the game.", level)
    if model.drifts:
        return Verdict("plateau", f"{at} because of {_off_target(run)}.", level)
    if level < ROUND_OFF * model.learning.start_error:
        return Verdict("plateau", f"{at}, which is the limit of floating point. Raise ε above that.", level)
    if model.learning.own_method:
        advice = f"{at}. Try other values of the method's keys, or raise ε above that."
        if run.ending == "settled":
            advice += f" If the method changes course after round {run.rounds:,.0f}, set stop.rounds, and it runs on."
        return Verdict("plateau", advice, level)
    if _repels(run) and not remedy(model):
        return Verdict("plateau", f"{at}. {_REPELS}", level)
    if model.learning.has_floor:
        sgd, variance = model.training.sgd, model.game.variance
        sampling = not sgd.refresh and not variance(sgd.batch, 0) <= variance(sgd.batch, sgd.noise_std) / 2
        batch = ", or a larger batch" if sampling else ""
        advice = f"Gradient noise holds {subject} at {value}. {_smaller_step(run)}{batch}."
        return Verdict("noise-floor", advice, level)
    if not model.scenario.compression.exact and level < 1e-12 * model.learning.start_error:
        return Verdict("plateau", f"{at}: the differences are too small for this compressor. Raise ε.", level)
    return Verdict("plateau", f"{at}: the players cycle, or rest at another point. Try a smaller step.", level)


def _rounds_at_this_pace(run: Run, epsilon: float) -> float:
    """0 where the past does not tell: the error has not fallen, or the method may change its course."""
    model, start = run.model, run.model.learning.start_error
    if (
        model.learning.own_method
        or not model.training.measure.vanishes
        or not model.scenario.algorithm.local_steps.steady
        or not 0 < run.error < start * (1 - 1e-14)
    ):
        return 0.0
    return run.rounds * math.log(epsilon / start) / math.log(run.error / start)


def _unfinished(run: Run) -> str:
    model, prediction, crossing = run.model, run.rule.prediction, run.rule.crossing
    assert crossing
    key = f"stop.{'time' if run.ending == 'time' else 'rounds'}"
    if prediction and prediction.stable and prediction.floor > crossing.epsilon:
        floor = short(prediction.floor)
        return f"The error was still moving, but towards a noise floor of {floor}, above ε. {_smaller_step(run)}."
    if crossing.pending:
        first = crossing.pending[0].rounds
        return (
            f"The mean error was under ε at round {first:,.0f}, but that takes until round "
            f"{crossing.due()[0]:,.0f} to confirm. Raise {key}."
        )
    if run.error <= crossing.epsilon:
        return "The quickest players had used up their rounds before the error reached ε. Raise stop.rounds."
    if (measure := model.training.measure).misses(crossing.epsilon):
        return f"A longer run is unlikely to help: {measure.limit_text()}. Raise stop.epsilon, or change the game."
    if not prediction.stable if prediction else run.rule.trend.growing or _repels(run):
        return f"{'The error is growing' if run.rule.trend.growing else 'The error will grow'}. {_instability(run)}"
    if absence := _absence(run):
        return f"The error was still moving, but {absence}, so it may never reach ε. Raise {key} to see."
    if (away := run.ledger.who("absences")) and run.rule.disturbed(run):
        return f"The run ended with {name_players(away)} offline. Raise {key} to go past that event."
    updates, slowest = run.ledger.fewest_updates()
    if updates < FEWEST_UPDATES < run.rounds / model.game.players / 4:
        return f"The budget ran out when player {slowest} had made only {counted(updates, 'update')}. Raise {key}."
    needed = prediction.rounds_to(crossing.epsilon) if prediction else None
    if (guess := needed or _rounds_at_this_pace(run, crossing.epsilon)) > MAX_ROUNDS / 1000:
        safe = model.learning.step_was_searched or model.scenario.algorithm.step_size.from_theorem
        weaker = "Lower game.coupling" if hasattr(model.scenario.game, "coupling") else "Change the game"
        cure = weaker if safe else 'Set algorithm.step_size to "tuned"'
        how = "stable but very slow: by the forecast" if needed else "very slow: at the pace so far"
        return f"This step is {how}, ε takes about {short(guess)} rounds. {cure}."
    hint = f": by the forecast, ε takes about {needed:,} rounds" if needed else ""
    return f"The error was still moving. Raise {key}{hint}."
