"""The congestion control and the streams that a log was made with."""

from collections import Counter
from typing import Any

from mpfl_sim.base.errors import listed, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.pilot_log import PilotLog
from mpfl_sim.network.controls import CONTROLS
from mpfl_sim.scenario.network import NetworkSpec


def logged_control(log: PilotLog, network: NetworkSpec) -> tuple[dict[str, Any], list[Note]]:
    """The change to the scenario. It has one congestion control for all, so the server's decides."""
    if not network.kind.tcp or not (log.server_control or log.controls):
        return {}, []
    notes, whose = [], "the server's" if log.server_control else "the most common"
    name = log.server_control or Counter(log.controls.values()).most_common(1)[0][0]
    if others := [player for player, own in log.controls.items() if own != name]:
        text = f"The machines' congestion controls differ. The fit takes {whose}, {quoted(name)}, also for"
        notes.append(Note("controls-differ", f"{text} {listed(others)}, whose uploads may be off at other sizes."))
    taken = next((known for known in CONTROLS if name.startswith(known)), network.congestion_control)
    if taken != name:
        text = f"The log's congestion control, {quoted(name)}, is not modelled, so {quoted(taken)} stands in for it."
        notes.append(Note("control-unknown", text))
    if taken != network.congestion_control and "congestion_control" in network.model_fields_set:
        text = f"The log was made with {quoted(taken)}, which replaces the scenario's network.congestion_control."
        notes.append(Note("control-replaced", f"{text} To try another, set it on the fitted scenario."))
    return {"network.congestion_control": taken}, notes
