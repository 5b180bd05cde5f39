"""Figures of results. Each function returns a matplotlib Figure, whose `savefig` writes PNG, SVG or PDF."""

from mpfl_sim.report.choices import frontier, local_steps, ranking
from mpfl_sim.report.convergence import error
from mpfl_sim.report.distribution import distribution
from mpfl_sim.report.heatmaps import heatmap
from mpfl_sim.report.network import network
from mpfl_sim.report.scores import accuracy, player_accuracy
from mpfl_sim.report.style import style
from mpfl_sim.report.sweeps import sweep
from mpfl_sim.report.timeline import gantt, time_split

__all__ = [
    "accuracy",
    "distribution",
    "error",
    "frontier",
    "gantt",
    "heatmap",
    "local_steps",
    "network",
    "player_accuracy",
    "ranking",
    "style",
    "sweep",
    "time_split",
]
