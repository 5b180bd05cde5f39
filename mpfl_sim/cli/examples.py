"""`mpfl-sim examples`"""

from typing import Annotated

from cyclopts import Parameter

from mpfl_sim.base.documents import bundled
from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.cli.terminal import say, show_table


def examples(name: Annotated[str | None, Parameter(help="The one to print.")] = None, /) -> None:
    """List the bundled scenarios, or print one to start your own from."""
    texts = {stem: path.read_text(encoding="utf-8") for stem, path in bundled().items()}
    if name is None:
        show_table(
            ["Name", "What it shows"],
            ((stem, text.splitlines()[0].lstrip("# ")) for stem, text in texts.items()),
        )
        say()
        say("Run one with `mpfl-sim run NAME`, or copy it with `mpfl-sim examples NAME > mine.toml`.")
    elif name in texts:
        print(texts[name], end="")
    else:
        raise InputError(f"there is no bundled scenario {quoted(name)}. {suggest(name, texts)}")
