"""A sweep's results over two keys."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection, QuadMesh
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.units import short
from mpfl_sim.report.axes import in_units, number_ticks, text_ticks, wants_log
from mpfl_sim.report.labels import TAU
from mpfl_sim.report.points import GAPS, Key, Points, best_of_each, lowest
from mpfl_sim.report.style import (
    BEST,
    FAINT,
    GREY,
    HEIGHT,
    INK,
    RED,
    SHADES,
    SMALL,
    Chart,
    Look,
    legend_below,
    new_chart,
    style,
)
from mpfl_sim.studies.sweep.result import Sweep

# The fill, the hatch and its colour, which tell the gaps apart in grey too.
_FILLS = [
    (FAINT, "////", GREY),
    (FAINT, "----", GREY),
    ("white", "\\" * 4, RED),
    ("#fbe3d2", "xxxx", RED),
    ("white", "++", INK),
    ("white", "..", GREY),
]
_MOST_TICKS = 14
_MOST_COLUMNS, _MOST_ROWS = 20, 30  # of a grid that shows its numbers
_CELL_WIDTH, _LINE_HEIGHT = 0.4, 0.13  # inches


def _axes_keys(points: Points, x: str | None, y: str | None) -> tuple[Key, Key]:
    """With three keys or more, τ stays off the axes, so that each cell can name its best. With two, it goes up.

    But names go up beside any key of numbers, since there they read level.
    """
    given = [points.key(name) for name in (x, y) if name]
    spare = sorted((key for key in points.free if key not in given), key=lambda key: key.name == TAU)
    if len({*given, *spare}) < 2 or (x and x == y):
        raise InputError("a heatmap needs two different keys that vary. Use figures.sweep for one.")
    if not given and spare[1].sizes and not spare[0].sizes:
        return spare[1], spare[0]
    return points.key(x) if x else spare.pop(0), points.key(y) if y else spare.pop(0)


@style()
def heatmap(
    result: Sweep,
    x: str | None = None,
    y: str | None = None,
    *,
    value: str | None = None,
    where: Mapping[str, Any] | None = None,
) -> Chart:
    """The time, or another column, over the keys `x` and `y`, with each cell's number and the best τ marked.

    If τ was swept and is on neither axis, each cell shows its best τ. Other keys are held at the values in `where`,
    or else at the best point's.
    """
    points = Points(result, value, where)
    across, up = _axes_keys(points, x, y)
    tau = next((key for key in points.free if key.name == TAU), None)
    title = points.keep([across, up, *filter(None, [tau])])
    table = points.table.assign(x=across.places(points.table), y=up.places(points.table))
    cells = best_of_each(table, [across, up])
    columns, rows = len(across.cells), len(up.cells)
    numbered, named = columns <= _MOST_COLUMNS and rows <= _MOST_ROWS, tau not in (None, across, up)

    chart, axes = new_chart()
    if numbered:  # the figure grows to give each cell room for its text
        width, height = 1.7 + _CELL_WIDTH * columns, 1.0 + _LINE_HEIGHT * (2.3 + named) * rows
        chart.set_size_inches(max(chart.get_figwidth(), width), max(HEIGHT, height))
    axes.set(title=title, xlabel=across.title, ylabel=up.title)
    axes.grid(False)
    mesh = _draw_values(chart, axes, cells, (rows, columns), points)
    keys = [(patch, points.said(gap)) for patch, gap in _draw_gaps(axes, cells)]
    chart.caption = "A cell is the point at its best τ." if named else "A cell is a point of the sweep."
    if numbered:
        _write_values(axes, mesh, cells.dropna(subset="value"), tau if named else None, columns)
        chart.caption += " Its number is in the scale's unit."
    else:
        chart.caption += " The cells are too many for their numbers, which are in results.csv."
    # A mark keeps to the corner of a cell that holds a number.
    mark: Look = {"transform": Affine2D().translate(-0.39 * numbered, 0.3 * numbered) + axes.transData}
    if tau in (across, up):
        other = across if tau is up else up
        best = lowest(table, other)
        size = 4 if numbered else 6 if len(other.cells) < 30 else 3
        (dots,) = axes.plot(best["x"], best["y"], "o", mfc="white", mec=INK, ms=size, **mark)
        if len(best):
            keys.append((dots, "best τ"))
        chart.caption += f" A dot marks the lowest in each {'column' if tau is up else 'row'}."
    if not named and len(best := lowest(table)):
        star: Look = BEST | mark | {"ms": 9}
        keys.append((axes.plot(best["x"], best["y"], **star)[0], "lowest"))
    every = 1 if numbered else math.ceil(rows / _MOST_TICKS)
    axes.set_yticks(range(0, rows, every), up.labels(18)[::every], size=SMALL)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))
    text_ticks(axes, np.arange(columns), across.labels(18))
    legend_below(chart, keys)
    return chart


def _draw_values(chart: Chart, axes: Axes, cells: pd.DataFrame, shape: tuple[int, int], points: Points) -> QuadMesh:
    log = wants_log(cells["value"], 10)
    unit, label = in_units(points.column, cells["value"], points.title, log)
    grid = np.full(shape, np.nan)
    grid[cells["y"], cells["x"]] = cells["value"] / unit
    mesh = axes.pcolormesh(
        *(np.arange(size + 1) - 0.5 for size in reversed(shape)),
        grid,
        cmap=SHADES,
        norm=LogNorm() if log else Normalize(),
        edgecolor="white" if max(shape) <= 20 else "face",
        linewidth=0.3,
        rasterized=grid.size > 2000,
    )
    if cells["value"].notna().any():
        number_ticks(chart.colorbar(mesh, ax=axes, label=label, pad=0.02, aspect=25).ax.yaxis)
    return mesh


def _draw_gaps(axes: Axes, cells: pd.DataFrame) -> list[tuple[Artist, str]]:
    keys: list[tuple[Artist, str]] = []
    square = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, 0.5), (0.5, -0.5)])
    for gap, (fill, hatch, colour) in zip(GAPS, _FILLS, strict=True):
        if len(centres := cells.loc[cells["gap"] == gap, ["x", "y"]].to_numpy()):
            look: Look = {"facecolor": fill, "hatch": hatch, "edgecolor": colour, "linewidth": 0}
            axes.add_collection(PolyCollection(list(centres[:, None] + square), label=gap, **look))
            keys.append((Patch(**look), gap))
    return keys


def _write_values(axes: Axes, mesh: QuadMesh, cells: pd.DataFrame, tau: Key | None, columns: int) -> None:
    """Each cell's number, and under it its best τ."""
    values: np.ndarray = np.ma.asarray(mesh.get_array())
    shades: np.ndarray = np.ma.asarray(mesh.norm(values))
    steps = [f"\nτ = {label}" for label in np.array(tau.labels(8))[tau.places(cells)]] if tau else [""] * len(cells)
    for x, y, best in zip(cells["x"], cells["y"], steps, strict=True):
        look: Look = {"color": "white" if shades[y, x] > 0.4 else INK, "size": SMALL if columns <= 6 else 6.5}
        axes.text(x, y, _number(values[y, x]) + best, ha="center", va="center", in_layout=False, **look)


def _number(value: float) -> str:
    """Three digits, or two beside an exponent."""
    return short(value if 0.01 <= abs(value) < 1e5 else float(f"{value:.2g}"))
