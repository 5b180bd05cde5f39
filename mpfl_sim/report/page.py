"""A result as HTML: the page that `report` writes, and the fragment that a notebook shows."""

import base64
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.text import Text

from mpfl_sim.base import store
from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.report.contents import KINDS, Panel
from mpfl_sim.report.explorer import explorer_frame, explorer_page
from mpfl_sim.report.style import Chart, encode, for_page
from mpfl_sim.report.templating import TEMPLATES
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.stored import Stored
from mpfl_sim.studies.explore.result import Exploration

_LEAST_LETTER = 11  # pixels


@dataclass(frozen=True)
class _Drawn:
    panel: Panel
    chart: Chart | None
    caption: str  # or why there is no chart

    @property
    def least_width(self) -> int:
        """In pixels, at which its smallest letters can be read. On a narrower screen it scrolls."""
        if not self.chart:
            return 0
        points = min((float(text.get_fontsize()) for text in self.chart.findobj(Text) if text.get_text()), default=9)
        return math.ceil(72 * self.chart.get_figwidth() * _LEAST_LETTER / points)

    @property
    def address(self) -> str:
        """An image of its own: SVGs written inline would share their ids."""
        assert self.chart
        return "data:image/svg+xml;base64," + base64.b64encode(encode(self.chart, "svg")).decode()


def _draw(panel: Panel) -> _Drawn:
    try:
        chart = panel.draw()
    except InputError as error:
        return _Drawn(panel, None, f"Not drawn: {error}")
    return _Drawn(panel, chart, chart.caption)


def _render(template: str, result: Stored, most_panels: int | None = None) -> tuple[str, list[_Drawn]]:
    contents = KINDS[result.command][1](result)
    drawn = [_draw(panel) for panel in contents.panels[:most_panels]]
    answer, *details = contents.sentences or result.sentences()
    values: dict[str, Any] = {
        "summary": result.summary,
        "goal": None if result.command == "calibrate" else Goal.of(result.summary),
        "contents": contents,
        "answer": answer,
        "details": details,
        "drawn": drawn,
        "assumptions": result.summary.get("assumptions", []),
        "scenarios": {file: getattr(result, name).text for name, file in result.scenario_files.items()},
    }
    return TEMPLATES.get_template(template).render(values), drawn


def notebook_html(result: Stored) -> str:
    return explorer_frame(result) if isinstance(result, Exploration) else _render("notebook.html", result, 1)[0]


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    """A file that parses may still lack a key or a column, or hold text for a number."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has more fonts
            yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, jinja2.UndefinedError) as error:
        problem = f"these results are damaged ({type(error).__name__}: {quoted(error)}). Run the command again."
        raise InputError(problem, source=printable(str(folder))) from error


def write_report(folder: Path, formats: Sequence[str] = ()) -> tuple[Path, list[Path]]:
    """Returns the page, and the files of the figures."""
    with _reading(folder):
        command = store.read_summary(folder)["command"]
        if command not in (*KINDS, Exploration.command):
            problem = f"{quoted(command)} has no report. Give a folder that --out wrote."
            raise InputError(problem, source=printable(str(folder)))
        result = (KINDS[command][0] if command in KINDS else Exploration).load(folder)
        for name in result.scenario_files.values():
            store.check_copies(folder / name)
        if isinstance(result, Exploration) and formats:
            raise InputError("the browser draws this page's charts. Leave it out, or plot results.csv.", "--figures")
        with for_page():
            page, drawn = (
                (explorer_page(result), []) if isinstance(result, Exploration) else _render("report.html", result)
            )
        files = {
            f"{store.FIGURES}{figure.panel.name}.{format}": encode(figure.chart, format)
            for figure in (_draw(shown.panel) for shown in drawn if formats)
            for format in formats
            if figure.chart
        }
    store.save(folder, files | {"report.html": page.encode(errors="replace")}, replace=False)
    return folder / "report.html", [folder / name for name in files]
