"""The templates of the HTML pages. Whatever is put into one is escaped."""

import jinja2

from mpfl_sim.base.errors import printable

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mpfl_sim.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["printable"] = printable
