"""Lines that lie on one another, and stripes that keep each of them in sight."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

_NEAR = 0.012  # of the plot's height: about a line's width
_MOST_LINES = 14
_STRIPE = 4.0  # in line widths

CAPTION = "Lines that coincide are striped in their colours."


def _shares(axes: Axes, line: Line2D) -> np.ndarray:
    """Its points, as shares of the plot's width and height."""
    with np.errstate(all="ignore"):
        points = (axes.transScale + axes.transLimits).transform(np.asarray(line.get_xydata(), dtype=float))
    return points[np.isfinite(points).all(axis=1)]


def _coincide(one: np.ndarray, other: np.ndarray) -> bool:
    """Over at least half of the range that both span."""
    if not len(one) or not len(other):
        return False
    start, end = max(one[0, 0], other[0, 0]), min(one[-1, 0], other[-1, 0])
    across = np.linspace(start, end, 50)
    return start <= end and bool(np.median(abs(np.interp(across, *one.T) - np.interp(across, *other.T))) < _NEAR)


def stripe(axes: Axes, lines: Sequence[Line2D]) -> list[list[int]]:
    """Call it once the axes have their limits. Returns the groups of lines that coincide, by their places."""
    points, groups = [_shares(axes, line) for line in lines], list[list[int]]()
    for place in range(len(lines) if len(lines) <= _MOST_LINES else 0):
        near = [group for group in groups if any(_coincide(points[place], points[other]) for other in group)]
        groups = [group for group in groups if group not in near]
        groups.append([*(other for group in near for other in group), place])
    groups = [sorted(group) for group in groups if len(group) > 1]
    for group in groups:
        # Over the whole lines, so that one which parts from the others goes on unbroken.
        for turn, line in enumerate(lines[place] for place in group):
            dashes = _STRIPE * (len(group) - turn), (_STRIPE, _STRIPE * (len(group) - 1))
            stripes = Line2D(*np.transpose(line.get_xydata()), color=line.get_color(), linestyle=dashes)
            stripes.set(drawstyle=line.get_drawstyle(), linewidth=line.get_linewidth(), zorder=line.get_zorder())
            axes.add_artist(stripes)
    return groups
