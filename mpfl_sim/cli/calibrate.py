"""`mpfl-sim calibrate`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from mpfl_sim.base.errors import InputError
from mpfl_sim.cli.options import (
    Force,
    Json,
    Out,
    Plugins,
    ScenarioName,
    Sets,
    Variant,
    check_out,
    load_plugins,
    read_scenario,
    read_sets,
)
from mpfl_sim.cli.terminal import deliver, note, say, say_answer, show_frame, status_line

if TYPE_CHECKING:
    from mpfl_sim.studies.calibrate.result import Calibration

_MOST_ROWS = 25
_COLUMNS = "The log's column for a key, as KEY=HEADING or KEY=NUMBER: upload_s=t_up. Repeat for more."


def calibrate(
    scenario: ScenarioName,
    log: Annotated[Path, Parameter(help="The pilot's log: a table with a row for each round and player.")],
    /,
    *,
    columns: Annotated[list[str] | None, Parameter(help=_COLUMNS)] = None,
    units: Annotated[list[str] | None, Parameter(help="A column's unit, as KEY=UNIT: upload_s=ms. Repeat.")] = None,
    sheet: Annotated[str | None, Parameter(help="The sheet that holds the log, in a workbook.")] = None,
    sets: Sets = None,
    variant: Variant = None,
    out: Out = None,
    force: Force = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Fit the players' latencies, rates and step times to the log of a pilot run."""
    load_plugins(plugin)
    loaded = read_scenario(scenario, sets, variant)

    from mpfl_sim.studies.calibrate import study

    check_out(study.Calibration, out, force)
    with status_line() as show:
        try:
            result = study.calibrate(
                loaded, log, columns=read_sets(columns), units=read_sets(units), sheet=sheet, progress=show
            )
        except InputError as error:
            raise _with_flags(error) if error.source == log.name else error from None
    deliver(result, _show, as_json, out, force)
    note(f"The fitted scenario is {out / 'scenario.toml'}." if out else "To keep the fitted scenario, pass --out.")


def _with_flags(error: InputError) -> InputError:
    """The readers word a remedy as a scenario's key, which for the log is a flag."""
    problem = re.sub(r'(columns|units) = \{ (\w+) = (".*?") \}', r"--\1 \2=\3", error.problem)
    return InputError(problem, error.key, error.source)


def _show(result: "Calibration") -> None:
    from mpfl_sim.report.cells import FITTED_HEADINGS, fitted_players

    say_answer(result.describe())
    say()
    show_frame(fitted_players(result).head(_MOST_ROWS), FITTED_HEADINGS)
    if len(result.players) > _MOST_ROWS:
        say(f"These are the first {_MOST_ROWS} of {len(result.players):,}. --json and --out have them all.")
