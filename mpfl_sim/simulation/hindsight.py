"""The warnings that only a finished run can give."""

from mpfl_sim.learning.live import LiveReplay
from mpfl_sim.scenario.warnings import unpriced_gradient
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.history import MAX_SPANS


def late_warnings(run: Run) -> list[str]:
    scenario, spans = run.model.scenario, run.spans.rows
    found = []
    if run.ending == "rounds" and scenario.stop.time and not (scenario.stop.rounds or scenario.stop.epsilon):
        found.append(f"The budget of {run.rounds:,.0f} rounds ran out before stop.time. Raise stop.rounds.")
    if run.reached and run.rule.cut_short:
        doubt = "confirmed, so it may be a lucky dip and far too early" if run.model.learning.noisy else "given its interval"
        budget = "stop.time" if run.timing.ending == "time" else "stop.rounds"
        found.append(f"The budget ran out before the crossing was fully {doubt}. Raise {budget}.")
    if isinstance(run.replay, LiveReplay) and run.replay.took_full and (unpriced := unpriced_gradient(run.model)):
        found.append(unpriced)
    if scenario.output.spans and not spans:
        found.append("The run ended before the spans were to begin, so there are none. Lower output.spans_from.")
    if len(spans) >= MAX_SPANS:
        found.append(f"Only the first {MAX_SPANS:,} spans were kept. Lower output.spans.")
    return found
