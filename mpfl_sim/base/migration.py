"""What it takes to go on with a folder of format 1."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpfl_sim.base.errors import printable
from mpfl_sim.base.files import InputFile, is_file

# By table, the keys whose defaults have changed, with their old values. They go beneath the folder's scenario, so
# every variant and every point of a grid inherits them, and each must be allowed whatever the other keys are.
OLD_DEFAULTS: dict[str, dict[str, Any]] = {"network": {"restart_after_idle": False, "window": "unlimited"}}
_NEW_TCP = tuple(f"network.{key} is" for key in OLD_DEFAULTS["network"])  # as a run's assumptions state a new default
_OLD_TCP = ' For the old TCP defaults, set network.restart_after_idle = false and network.window = "unlimited".'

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


def pin_defaults(document: dict[str, Any]) -> None:
    for name, old in OLD_DEFAULTS.items():
        if isinstance(table := document.get(name, {}), dict):
            document[name] = old | table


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


def stored_run(summary: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """What a folder says of the run of its scenario.toml, which in a study is the baseline."""
    if summary["command"] == "compare":
        return next((row for row in summary.get("ranking", ()) if row["name"] == summary["baseline"]), None)
    return summary.get("baseline", summary)


def drift(stored: Mapping[str, Any] | None, now: Mapping[str, Any]) -> list[str]:
    """A warning, if the answer is not the stored one. How long a run went on after ε is no part of its answer."""
    for key in _ANSWER[: 4 if now["outcome"] == "reached" else None]:
        old, new = (stored or now).get(key), now[key]
        numbers = isinstance(old, int | float) and new is not None
        if old is not None and not (math.isclose(old, new, rel_tol=1e-6) if numbers else old == new):
            old, new = (f"{value:.7g}" if numbers else printable(str(value)) for value in (old, new))
            text = f"The answer differs from the stored one, of format 1's model: {key} was {old}, and is now {new}."
            return [text + _OLD_TCP * any(line.startswith(_NEW_TCP) for line in now.get("assumptions", ()))]
    return []
