"""The one style of all figures, and the Figure that keeps it when it is drawn or saved later."""

import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib.style
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from mpfl_sim.base.errors import printable
from mpfl_sim.report.labels import shortened

Look = dict[str, Any]  # keyword arguments that say how matplotlib draws something

# Okabe and Ito's colours, which stay distinct under colour blindness. Their yellow is too faint on white.
BLUE, RED, ORANGE, SKY, INK = "#0072B2", "#D55E00", "#E69F00", "#56B4E9", "#22272e"
COLOURS = BLUE, RED, "#009E73", "#CC79A7", ORANGE, SKY, INK
GREY, PALE, FAINT = "#6b7480", "#a9b1bc", "#dde1e6"
MARKERS = "osD^vP"  # six against seven colours, so that a pair repeats only after 42
SHADES = ListedColormap(colormaps["viridis_r"](range(20, 256)))
STATE_COLOURS = {"compute": BLUE, "send": ORANGE, "receive": SKY, "wait": FAINT}
BEST: Look = {"marker": "*", "ms": 12, "mfc": "white", "mec": INK, "linestyle": "", "zorder": 6}
# Inches. A figure fits a paper's text block. On a page it is narrower, so that its letters can be read on a phone.
WIDTH, PAGE_WIDTH, HEIGHT = 5.0, 3.69, 3.5
_WIDTH = ContextVar("width", default=WIDTH)
SMALL = 8.0
_DASHES = ("-", (0, (5, 1.5)), (0, (3, 1, 1, 1)))

_RC = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial", "sans-serif"],
    "text.color": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": SMALL,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "grid.color": "#eceef1",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": SMALL,
    "legend.title_fontsize": SMALL,
    "legend.columnspacing": 1.1,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "figure.figsize": (WIDTH, HEIGHT),
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.07,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",  # text stays text, so a browser can supply the letters that DejaVu lacks
    "svg.hashsalt": "mpfl-sim",
}


@contextmanager
def style() -> Iterator[None]:
    """The figures' style, for plots of your own: `with figures.style(): ...`."""
    with matplotlib.style.context(["default", _RC]):
        yield


@contextmanager
def for_page() -> Iterator[None]:
    token = _WIDTH.set(PAGE_WIDTH)
    try:
        yield
    finally:
        _WIDTH.reset(token)


def blank_chart(height: float) -> "Chart":
    return Chart(figsize=(_WIDTH.get(), height))


class Chart(Figure):
    """Matplotlib reads some settings only when it draws ticks or writes a file, so those steps are styled too."""

    caption = ""  # how to read it

    def explain(self, *sentences: object) -> None:
        """Add to the caption those that apply, each given as `condition and text`."""
        self.caption = " ".join(text for text in (self.caption, *sentences) if text and isinstance(text, str))

    def draw(self, renderer: Any) -> None:
        with style():
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return encode(self, "png", dpi=130)


def encode(figure: Figure, format: str, **options: Any) -> bytes:
    """A file's bytes, without a date, so that one result always gives the same file."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    figure.savefig(buffer := io.BytesIO(), format=format, metadata=undated, **options)
    return buffer.getvalue()


def new_chart(height: float = HEIGHT) -> tuple[Chart, Axes]:
    chart = blank_chart(height)
    return chart, chart.add_subplot()


def line_look(number: int) -> Look:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)]}


def plain_names(values: Iterable[object], most: int = 24) -> list[str]:
    """Users' texts, never read as mathtext. Long ones are cut, but never so that two read alike."""
    texts = shortened([printable(str(value)) for value in values], most)
    # Legends skip a label that starts with an underscore.
    return [(f" {text}" if text.startswith("_") else text).replace("$", r"\$") for text in texts]


def plain(value: object, most: int = 24) -> str:
    return plain_names([value], most)[0]


def wrapped(text: str, inches: float) -> str:
    """In lines of small letters that fit so many inches."""
    return textwrap.fill(text, max(int(15.2 * inches), 12), break_on_hyphens=False)


def legend_below(chart: Chart, entries: Sequence[tuple[Artist, str]], title: str | None = None) -> None:
    """Outside the axes it hides no data, and the figure grows to hold it."""
    if not entries:
        return
    count, room = len(entries), chart.get_figwidth() - 0.4
    entries, title = [(handle, wrapped(text, room)) for handle, text in entries], title and wrapped(title, room)
    for columns in sorted({math.ceil(count / rows) for rows in range(math.ceil(count / 8), count + 1)}, reverse=True):
        by_rows = (entry for column in range(columns) for entry in entries[column::columns])  # legends fill by columns
        handles, labels = zip(*by_rows, strict=True)
        legend = chart.legend(handles, labels, loc="outside lower center", ncols=columns, title=title)
        box = legend.get_window_extent()
        if box.width < 0.97 * chart.bbox.width or columns == 1:
            break
        legend.remove()
    chart.set_figheight(chart.get_figheight() + box.height / chart.dpi)
