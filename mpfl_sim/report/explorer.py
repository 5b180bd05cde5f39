"""The what-if page. Every number and sentence on it is made here, and its script only chooses among them."""

import math
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from mpfl_sim.base import store
from mpfl_sim.base.errors import printable
from mpfl_sim.base.files import expanded
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.base.units import short
from mpfl_sim.evaluation.grid import TABLE_KEPT, GridInterrupted
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.report.cells import cell
from mpfl_sim.report.templating import TEMPLATES
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.gridded import Row
from mpfl_sim.results.text import duration
from mpfl_sim.scenario.loading import Source
from mpfl_sim.studies.explore.axes import SCALES, real_text
from mpfl_sim.studies.explore.result import Exploration, answer, steps_text, trust
from mpfl_sim.studies.explore.study import explore_grid
from mpfl_sim.studies.explore.table import leader

PAGE = "explore.html"
_CLOSE = 1.05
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
    return TEMPLATES.get_template("explore.html").render(
        summary=summary,
        goal=goal,
        data=data,
        home=data["points"][data["home"]],
        trust=trust(summary),
        checks=[_check(goal, check, data) for check in summary["confirmations"]],
        scenario=result.scenario.text,
        library=Markup(get_plotlyjs()),
        script=Markup(files("mpfl_sim.report").joinpath("templates/explore.js").read_text("utf-8")),
    )


def explorer_frame(result: Exploration) -> str:
    """For a notebook. In a frame, neither side's styles and scripts reach the other."""
    style = "width: 100%; height: 1150px; border: 0"
    page = escape(explorer_page(result))
    return f'<iframe title="What-if page" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _records(table: Any) -> list[Row]:
    return strict(table.astype(object).where(table.notna(), None).to_dict("records"))


def _data(result: Exploration) -> dict[str, Any]:
    summary, rows = result.summary, _records(result.results)
    keys, count = summary["keys"], len(summary["variants"])
    which = itemgetter(*keys, "variant")
    curves = {name: list(curve) for name, curve in groupby(_records(result.curves), which)}
    points = [rows[start : start + count] for start in range(0, len(rows), count)]
    cells = itemgetter(*keys)
    return {
        "searched": (goal := Goal.of(summary)).to_epsilon,
        "title": goal.title,
        "axes": [_axis(key, summary["grid"][key]) for key in keys],
        "variants": [printable(name) for name in summary["variants"]],
        "home": [cells(point[0]) for point in points].index(cells(summary["best"])),
        "points": [_point(point, [curves.get(which(row), []) for row in point], summary) for point in points],
    }


def _text(value: Any) -> str:
    return printable(value) if isinstance(value, str) else f"{value:.12g}"


def _axis(key: str, values: list[Any]) -> dict[str, Any]:
    texts = [_text(value) for value in values]
    return {
        "key": key,
        "title": SCALES[key][0] if key in SCALES else printable(key),
        "values": texts,
        "factor": key in SCALES,
        "ordered": all(text[:1].isdigit() for text in texts),
    }


def _point(rows: list[Row], curves: list[list[Row]], summary: dict[str, Any]) -> dict[str, Any]:
    """The variants stay in their own order, and `order` ranks them."""
    best, goal = leader(rows), Goal.of(summary)
    order = sorted(range(len(rows)), key=lambda k: (rows[k]["rank"] or math.inf, rows[k][goal.time] is None))
    close = [f'"{printable(row["variant"])}"' for row in rows if row is not best and _close(goal, row, best)]
    return {
        "answer": answer(goal, best, len(rows) > 1),
        "tie": f"Too close to call against {', '.join(close)}." if close else "",
        "leader": rows.index(best),
        "order": order,
        "labels": [real_text(key, rows[0]) if key in SCALES else _text(rows[0][key]) for key in summary["keys"]],
        "rows": [_row(goal, *pair, summary["warnings"]) for pair in zip(rows, curves, strict=True)],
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


def _row(goal: Goal, row: Row, curve: list[Row], everywhere: list[str]) -> dict[str, Any]:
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
        "command": printable(row["command"] or ""),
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
        "brief": about + _brief(row[goal.time]),
        "interval": low != high
        and low
        and f"95%: {duration(low)} {'or more' if high is None else f'to {duration(high)}'}",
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
