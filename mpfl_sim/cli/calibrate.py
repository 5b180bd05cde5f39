"""`mpfl-sim calibrate`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.progress import Show
from mpfl_sim.cli.options import Saving, ScenarioName, Variant, read_assignments
from mpfl_sim.cli.terminal import note, say, say_answer, show_frame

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
    variant: Variant = None,
    options: Saving = Saving(),
) -> None:
    """Fit the players' latencies, rates and step times to the log of a pilot run."""
    loaded = options.read(scenario, variant)

    from mpfl_sim.studies.calibrate import study

    def fit(progress: Show) -> "Calibration":
        naming: dict[str, Any] = {
            "columns": read_assignments(columns),
            "units": read_assignments(units),
            "sheet": sheet,
        }
        try:
            return study.calibrate(loaded, log, **naming, progress=progress)
        except InputError as error:
            raise _with_flags(error) if error.source == log.name else error from None

    options.answer(study.Calibration, fit, _show)
    out = options.out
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
