"""The what-if page. Every number and sentence on it is made here, and its script only chooses among them."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import groupby, product
from operator import itemgetter
from pathlib import Path
from typing import Any

import tomli_w
from markupsafe import Markup, escape

from mpfl_sim.base import store
from mpfl_sim.base.errors import printable
from mpfl_sim.base.files import expanded
from mpfl_sim.base.migration import upgrade_scenario
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.base.units import BitRate, Bytes, Seconds, short
from mpfl_sim.evaluation.grid import TABLE_KEPT, GridInterrupted
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.report.cells import cell
from mpfl_sim.report.labels import key_title, shortened, sizes_of
from mpfl_sim.report.templating import TEMPLATES, WHOLE
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.gridded import Row
from mpfl_sim.results.text import duration, duration_beside
from mpfl_sim.scenario.loading import Source
from mpfl_sim.studies.explore.axes import SCALES, real_text
from mpfl_sim.studies.explore.commands import in_folder
from mpfl_sim.studies.explore.result import Exploration, answer, steps_text, trust
from mpfl_sim.studies.explore.study import explore_grid
from mpfl_sim.studies.explore.table import leader

PAGE = "explore.html"
_CLOSE = 1.05
_BRIEF = 20  # letters of a name in the map
_LONGEST_ANSWERS = 200  # which the page's head makes room for
_UNITS = {"": 1, "%": 0.01} | {name: float(n) for kind in (Seconds, Bytes, BitRate) for name, n in kind.units.items()}
_MISSES = {"pending": "not computed", "failed": "failed"}


def explore(
    scenario: Source,
    out: str | Path | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Show = quiet,
) -> Exploration:
    """Find each variant's best τ and step at each point of a grid, and write the page `out/explore.html`.

    Without an ε, each variant runs `stop.rounds` at its own τ and step.
    `grid` maps dotted keys to their values. By default it has factors on the latency, the bandwidth and the step time.
    The other arguments are those of `sweep`. In a notebook, the result shows as the page.
    """

    def written(result: Exploration) -> Exploration:
        if out is not None and TABLE_KEPT.code not in result.warning_codes:
            store.save(expanded(out), {PAGE: explorer_page(result).encode(errors="replace")}, replace=False)
        return result

    if out is not None:
        store.check_free(expanded(out), [PAGE], force=True)
    try:
        return written(
            explore_grid(scenario, out, grid or {}, overrides or {}, Workers(jobs, scheduler), force, progress)
        )
    except GridInterrupted as interruption:
        written(interruption.result)
        raise


def explorer_page(result: Exploration) -> str:
    from plotly.offline import get_plotlyjs

    summary, data, goal = result.summary, _data(result), Goal.of(result.summary)
    answers = {(point["answer"], point["caution"]) for point in data["points"]}
    document = upgrade_scenario(tomllib.loads(result.scenario.text), summary["format"])
    return TEMPLATES.get_template("explore.html").render(
        summary=summary,
        goal=goal,
        data=data,
        home=data["points"][data["home"]],
        answers=sorted(answers, key=lambda texts: (-len("".join(texts)), texts))[:_LONGEST_ANSWERS],
        trust=trust(summary),
        checks=[_check(goal, check, data) for check in summary["confirmations"]],
        scenario=tomli_w.dumps(document),
        inputs=list(result.scenario.files),
        library=Markup(get_plotlyjs()),
        script=Markup(files("mpfl_sim.report").joinpath("templates/explore.js").read_text("utf-8")),
    )


def explorer_frame(result: Exploration) -> str:
    """For a notebook. In a frame, neither side's styles and scripts reach the other."""
    style, allowed = "width: 100%; height: 1150px; border: 0", "allow-scripts allow-downloads"
    page = escape(explorer_page(result))
    return f'<iframe title="What-if page" sandbox="{allowed}" style="{style}" srcdoc="{page}"></iframe>'


def _records(table: Any) -> list[Row]:
    return strict(table.astype(object).where(table.notna(), None).to_dict("records"))


def _data(result: Exploration) -> dict[str, Any]:
    summary, rows = result.summary, _records(result.results)
    keys, names = summary["keys"], [printable(name) for name in summary["variants"]]
    which, place = itemgetter(*keys, "variant"), itemgetter(*keys)
    curves = {name: list(curve) for name, curve in groupby(_records(result.curves), which)}
    found = {place(rows[start]): rows[start : start + len(names)] for start in range(0, len(rows), len(names))}
    grid = {key: _by_size(key, summary["grid"][key]) for key in keys}
    places = [place(dict(zip(keys, cells, strict=True))) for cells in product(*grid.values())]
    return {
        "searched": (goal := Goal.of(summary)).to_epsilon,
        "title": goal.title,
        "axes": [_axis(key, cells, summary["format"]) for key, cells in grid.items()],
        "variants": names,
        "brief": shortened(names, _BRIEF),
        "units": _UNITS,
        "whole": WHOLE,
        "home": places.index(place(summary["best"])),
        "points": [_point(found[at], [curves.get(which(row), []) for row in found[at]], summary) for at in places],
    }


def _by_size(key: str, cells: list[Any]) -> list[Any]:
    sizes = sizes_of(key, cells)
    return sorted(cells, key=dict(zip(cells, sizes, strict=True)).__getitem__) if sizes else cells


def _text(value: Any) -> str:
    return printable(value) if isinstance(value, str) else f"{value:.15g}"


def _axis(key: str, values: list[Any], format: int) -> dict[str, Any]:
    texts, title = [_text(value) for value in values], SCALES[key][0] if key in SCALES else key_title(key)
    return {
        "key": key,
        "title": "All rates, with the players' shown" if key == "scale.bandwidth" and format < 3 else title,
        "values": texts,
        "brief": shortened(texts, _BRIEF),
        "factor": key in SCALES,
        "ordered": bool(sizes_of(key, values)),
    }


def _point(rows: list[Row], curves: list[list[Row]], summary: dict[str, Any]) -> dict[str, Any]:
    """The variants stay in their own order, and `order` ranks them."""
    best, goal = leader(rows), Goal.of(summary)
    order = sorted(range(len(rows)), key=lambda k: (rows[k]["rank"] or math.inf, rows[k][goal.time] is None))
    close = [f'"{printable(row["variant"])}"' for row in rows if row is not best and _close(goal, row, best)]
    times = [row[goal.time] for row in rows]
    shown = [_row(goal, *pair, summary["warnings"], times) for pair in zip(rows, curves, strict=True)]
    cautions = [f"Too close to call against {', '.join(close)}."] * bool(close)
    cautions += ["Mind the note under the map."] * bool(shown[rows.index(best)]["notes"])
    return {
        "answer": answer(goal, best, len(rows) > 1),
        "caution": " ".join(cautions),
        "tied": bool(close),
        "leader": rows.index(best),
        "order": order,
        "labels": [real_text(key, rows) if key in SCALES else _text(rows[0][key]) for key in summary["keys"]],
        "rows": shown,
    }


def _close(goal: Goal, row: Row, best: Row) -> bool:
    if not (row["rank"] and best["rank"]):
        return False
    low, high = row[goal.ends[0]], best[goal.ends[1]]
    if high is None:  # an estimate has no interval, and a run of few trials may have one with no upper end
        high = best[goal.time] if best[goal.ends[0]] is None else math.inf
    overlap = (low or row[goal.time]) <= high
    return overlap or row[goal.time] <= _CLOSE * best[goal.time]


def _about(method: str | None) -> str:
    return "≈\xa0" if method == "forecast" else ""


def _brief(seconds: float) -> str:
    """In one unit, to fit a cell of the map."""
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 1.5 * pair[1]), ("s", 1))
    return duration(seconds) if seconds < 1 else f"{short(seconds / size)} {unit}"


def _row(goal: Goal, row: Row, curve: list[Row], everywhere: list[str], rivals: list[float | None]) -> dict[str, Any]:
    warnings = row["warnings"] or ""
    for text in everywhere:
        warnings = warnings.replace(text, "")
    notes = [row["advice"], warnings.strip()]
    notes += [row["baseline_advice"] and f"τ = 1 misses ε. {row['baseline_advice']}"]
    notes += [row["baseline_warnings"] and f"At τ = 1, and so for the saving: {row['baseline_warnings']}"]
    shown = {
        "seconds": row[goal.time],
        "ranked": bool(row["rank"]),
        "warned": bool(warnings.strip()),
        "notes": [printable(text) for text in notes if text],
        "command": printable(in_folder(row["command"])) if row["command"] else "",
        "curve": [
            [item["local_steps"], time, f"{steps_text(item)}: {duration(time)}"]
            for item in curve
            if item["local_steps"] and (time := item[goal.time])
        ],
    }
    if row[goal.time] is None:
        return shown | dict.fromkeys(
            ("time", "brief"), _MISSES.get(row["outcome"], "misses ε" if goal.to_epsilon else goal.missed)
        )
    about, base_about = (_about(row[name]) for name in ("method", "baseline_method"))
    low, high = row[goal.ends[0]], row[goal.ends[1]]
    saving = (about or base_about) + cell("speedup", row["speedup"]) if row["speedup"] else "–"
    return shown | {
        "estimate": bool(about),
        "time": about + duration(row[goal.time]),
        "ranked_time": about + duration_beside(row[goal.time], [] if about else rivals),
        "brief": about + _brief(row[goal.time]),
        "interval": low != high
        and low
        and f"95% CI: {duration(low)} {'or more' if high is None else f'to {duration(high)}'}",
        "tau": row["local_steps"],
        "steps": f"{row['local_steps']:,.0f}" if row["local_steps"] else "its own",
        "step": cell("step_size", row["step_size"]),
        "bytes": about + cell("bytes", row[goal.column("bytes")]),
        "baseline": base_about + duration(row["baseline_time_s"]) if row["speedup"] else "misses ε",
        "saving": "none" if row["local_steps"] == 1 else saving,
        "error": None if goal.to_epsilon else short(row["final_error"]),
    }


def _check(goal: Goal, check: Row, data: dict[str, Any]) -> dict[str, Any]:
    number = 0
    for axis in data["axes"]:
        number = number * len(axis["values"]) + axis["values"].index(_text(check[axis["key"]]))
    design = f"{check['variant']}, {steps_text(check)}" if data["variants"][1:] else steps_text(check)
    return {
        "point": " · ".join(data["points"][number]["labels"]),
        "design": design,
        "shown": _about(check["method"]) + duration(check[goal.time]),
        "run": check["run_outcome"] if check["run_time_s"] is None else duration(check["run_time_s"]),
        "error": "–" if check["error"] is None else f"{check['error']:+z.1%}".replace("-", "−"),
    }
