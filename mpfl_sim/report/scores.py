"""How a run on data does on its test rows: over time, and player by player."""

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.scores import TEST_ERROR, TEST_LOSS
from mpfl_sim.report.axes import number_ticks
from mpfl_sim.report.convergence import Against, error, scored
from mpfl_sim.report.names import player_names
from mpfl_sim.report.style import BLUE, GREY, Chart, legend_below, new_chart, style
from mpfl_sim.report.timeline import rows_chart
from mpfl_sim.results import Result

_MOST_ROWS = 25


def kind_of(result: Result) -> str | None:
    """The test error or, of a regression, the test loss. None without test rows."""
    if "test_rows" not in result.players or not result.players["test_rows"].any():
        return None
    return TEST_ERROR if result.players["test_error"].notna().any() else TEST_LOSS


def _required_kind(result: Result) -> str:
    if not isinstance(result, Result) or not (kind := kind_of(result)):
        raise InputError('there are no test rows in this. Give a run with game.kind = "data", or use figures.error.')
    return kind


def accuracy(result: Result, against: Against = "time") -> Chart:
    """A run's test accuracy, or a regression's test loss, whatever error it stopped on."""
    return error(scored(result, _required_kind(result)), against)


@style()
def player_accuracy(result: Result) -> Chart:
    """The same for each player, at the end of the run."""
    players, classes = result.players, _required_kind(result) == TEST_ERROR
    values, counts = 100 * (1 - players["test_error"]) if classes else players["test_loss"], players["test_rows"]
    tested = counts > 0
    if len(players) > _MOST_ROWS:
        chart, axes = new_chart(3.2)
        (dots,) = axes.plot(np.sort(values[tested]), np.arange(1, tested.sum() + 1), ".", color=BLUE)
        axes.set_ylabel("Players, lowest first")
        number_ticks(axes.yaxis, whole=True)
    else:
        chart, axes = rows_chart([f"{name} ({n:,})" for name, n in zip(player_names(result), counts, strict=True)])
        (dots,) = axes.plot(values, range(len(players)), "o", color=BLUE)
        axes.set_ylabel("Player (test rows)")
        axes.grid(True, axis="y")
    overall = axes.axvline(np.average(values[tested], weights=counts[tested]), color=GREY, lw=1, ls="--")
    axes.set_xlabel("Test accuracy (%)" if classes else "Test loss")
    number_ticks(axes.xaxis)
    legend_below(chart, [(dots, "a player, on its own rows"), (overall, "all test rows")])
    chart.explain(
        "Each player's model at the end of the run.",
        result.random and "A dot is a mean over the trials.",
        not tested.all() and "A player without test rows has none.",
    )
    return chart
