"""The upgrade of what an earlier format stored: one step for each, from that format to the next."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mpfl_sim.base.errors import printable
from mpfl_sim.base.files import InputFile, is_file
from mpfl_sim.base.notes import Note

Summary = dict[str, Any]


class Step(NamedTuple):
    # The keys of [network] whose defaults changed, with their old values. They go beneath the folder's scenario, so
    # every variant and every point of a grid inherits them, and each must be allowed whatever the other keys are.
    defaults: dict[str, Any]
    folder_only: bool  # whether a scenario file that is named on its own gets the new ones
    added: Callable[[Summary], Summary]  # the keys that a summary lacked


def _added_in_2(summary: Summary) -> Summary:
    if summary["command"] != "run":
        return {"advice": None} if summary["command"] == "tune" else {}
    if summary.get("bottleneck"):
        summary["bottleneck"].setdefault("close_behind", [])
    unknown = "currency", "packet_check", "packets_dropped", "packets_dropped_to_epsilon", "slowest_queue"
    return dict.fromkeys(unknown) | {"extrapolation": 0.0, "overlap": False, "regions": 0, "own_method": False}


def _added_in_3(summary: Summary) -> Summary:
    added: Summary = {"restorable": False} if summary["command"] in ("sweep", "explore") else {}
    if summary["command"] == "run":
        times = "time_to_finish_s", "time_to_finish_ci_s", "time_p05_s", "share_reached", "noise_factors"
        own = {
            f"time_{new}_s": summary.get(f"trial_crossing_{old}_s") for new, old in (("p50", "median"), ("p95", "p95"))
        }
        added = dict.fromkeys((*times, "transport", "tcp_slowdown")) | own | {"draws": summary.get("trials")}
        added |= {"metrics": {}, "own_steps": False, "gradients_per_update": None, "step_size_max": None}
        added |= {"updates": None, "updates_dropped": 0, "bytes_wasted": 0}
    elif summary["command"] == "calibrate":
        unknown = "round_error", "whole_rounds", "rounds_logged_s", "rounds_fitted_s", "congestion_control"
        added = dict.fromkeys(unknown) | {"server": {}, "server_fitted": [], "scattered": [], "assumed_columns": []}
    else:
        added["goal"] = {"end": "epsilon", "epsilon": summary.get("epsilon"), "rounds": None, "percentile": None}
        added["goal"]["score"] = None
    if summary["command"] == "sweep":
        added["ranked_by"] = "time_to_epsilon_s" if "reached" in summary.get("outcomes", ()) else "final_error"
        lacking = "percentile", "time_to_finish_s", "time_to_finish_ci_low_s", "time_to_finish_ci_high_s"
        summary["best"] = summary.get("best") and dict.fromkeys(lacking) | summary["best"]
    # Its times are those of the mean error over all timelines, and no percentile.
    return added | {"percentile": None, "warning_codes": ["stored"] * len(summary.get("warnings", ()))}


STEPS = {
    1: Step({"restart_after_idle": False, "window": "unlimited"}, True, _added_in_2),
    2: Step({"transport": "ideal"}, False, _added_in_3),
}
FORMAT = len(STEPS) + 1
STORED_INPUT = re.compile(r'"(inputs/[0-9a-f]{12}-[\w.-]+)"')
_ERRORS = ["error-time", "error-rounds", "error-bytes"]
# The files that each command always wrote, and the figures of its report.
_WRITTEN = {
    "run": (
        ["history.csv", "players.csv", "trials.csv", "links.csv"],
        [*_ERRORS, "time-split", "gantt", "network", "peers"],
    ),
    "sweep": (["results.csv"], ["heatmap"]),
    "compare": (["ranking.csv", "curves.csv"], [*_ERRORS, "ranking"]),
    "tune": (["best.toml", "candidates.csv", "curves.csv"], [*_ERRORS, "local-steps", "frontier"]),
}
_ANSWER = ("outcome", "time_to_epsilon_s", "rounds_to_epsilon", "bytes_to_epsilon", "time_s", "final_error")


def _steps_from(format: int) -> list[Step]:
    return [step for start, step in STEPS.items() if start >= format]


def upgrade_summary(summary: Summary) -> Summary:
    """It keeps its `format`, and every value that it has."""
    for step in _steps_from(summary["format"]):
        summary = summary | step.added(summary) | summary
    return summary


def upgrade_scenario(document: dict[str, Any], format: int, whole_folder: bool = True) -> dict[str, Any]:
    """With the defaults that it ran under."""
    for step in _steps_from(format):
        if isinstance(table := document.get("network", {}), dict) and (whole_folder or not step.folder_only):
            document = document | {"network": step.defaults | table}
    return document


def format1_files(folder: Path, summary: Mapping[str, Any]) -> list[str]:
    """Such a folder has no list of its files. They follow from its command and scenario, or bear a mark."""

    def read(name: str) -> bytes:
        return InputFile.read(folder / name).data if is_file(folder / name) else b""

    command, scenarios = summary["command"], (read("scenario.toml") + read("best.toml")).decode(errors="replace")
    files, stems = _WRITTEN.get(command, ([], []))
    names = ["summary.json", "scenario.toml", *files, *STORED_INPUT.findall(scenarios)]
    if command == "run" and summary.get("forecast"):
        names.append("forecast.csv")
    if command == "run" and re.search(r"^spans = [1-9]", scenarios, re.MULTILINE):
        names += ["spans.csv", "trace.json"]
    if command == "run" and re.search(r"^(topology|links) =|^\[\[network\.links", scenarios, re.MULTILINE):
        names.append("sites.csv")
    if b"<footer>Simulated with mpfl-sim" in read("report.html"):
        stems = stems + ["sweep-" + re.sub(r"\W+", "-", key) for key in summary.get("keys", ())]
        figures = (f"report-figures/{stem}.{form}" for stem in stems for form in ("png", "svg", "pdf"))
        names += ["report.html", *(name for name in figures if b"Matplotlib" in read(name))]
    return names


class Earlier(NamedTuple):
    """An older folder, and the scenario file in it that is run again."""

    summary: Summary
    file: str
    whole_folder: bool

    def drift(self, now: Mapping[str, Any], file: str | None = None) -> list[Note]:
        """Of the run of that file, or of another in the folder."""
        summary, command = self.summary, self.summary["command"]
        runs = {"run": summary, "upgrades": summary, "tune": summary.get("baseline")}
        if command == "compare":
            runs[command] = next((row for row in summary["ranking"] if row["name"] == summary["baseline"]), None)
        if command == "solve" and not summary["variants"]:
            runs[command] = {"time_to_epsilon_s": summary["time_to_epsilon_s"]}
        stored = summary.get("best") if (file or self.file) == "best.toml" else runs.get(command)
        unpinned = not self.whole_folder and any(step.folder_only for step in _steps_from(summary["format"]))
        hint = " For the old TCP defaults, name the folder and not its file." if unpinned else ""
        return [Note(note.code, note.text + hint) for note in drift(stored, now)]


def drift(stored: Mapping[str, Any] | None, now: Mapping[str, Any], keys: tuple[str, ...] = _ANSWER) -> list[Note]:
    """A warning, if the answer is not the stored one. How long a run went on after ε is no part of its answer."""
    for key in keys[: 4 if now["outcome"] == "reached" else None]:
        old, new = (stored or now).get(key), now.get(key)
        numbers = isinstance(old, int | float) and new is not None
        if old is not None and not (math.isclose(old, new or 0, rel_tol=1e-6) if numbers else old == new):
            old, new = (f"{value:.7g}" if numbers else printable(str(value)) for value in (old, new))
            text = f"The answer differs from the stored one, of an earlier model: {key} was {old}, and is now {new}."
            return [Note("drift", text)]
    return []
