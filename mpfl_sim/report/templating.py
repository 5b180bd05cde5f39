"""The templates of the HTML pages. Whatever is put into one is escaped."""

import re

import jinja2
from markupsafe import Markup

from mpfl_sim.base.errors import printable

_NUMBER = r"\d[\d,.]{0,20}(?:e[-+]?\d+)?"
_AMOUNT = rf"{_NUMBER} (?:d|h|min|[mun]?s|[kMGT]?(?:B|bit/s)|Wh|rounds?|[A-Z]{{3}})\b"
# What no line may break within, such as "1 h 49 min" or "ε = 1e-6". The what-if page's script uses it too.
WHOLE = rf"((?:≈\s)?{_AMOUNT}(?: {_NUMBER} (?:h|min|s)\b)*|(?:[τε] =|×) {_NUMBER}|\d[\d.]{{0,20}}e-\d+)"


def _prose(text: str) -> Markup:
    parts = re.split(WHOLE, printable(text.replace("\xa0", " ")))
    kept = Markup('<span class="whole">{}</span>')
    return Markup().join(kept.format(part) if place % 2 else part for place, part in enumerate(parts))


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mpfl_sim.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"printable": printable, "prose": _prose}
