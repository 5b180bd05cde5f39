"""`mpfl-sim pilot`"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from cyclopts import App, Parameter

from mpfl_sim.base.errors import InputError
from mpfl_sim.pilot.flags import DEFAULTS, HELP

pilot = App(name="pilot", help="Time your real machines and links, for calibrate.")


@contextmanager
def _as_input_error() -> Iterator[None]:
    from mpfl_sim.pilot.wire import PilotError

    try:
        yield
    except PilotError as error:
        raise InputError(str(error)) from None


@pilot.command(help=HELP["serve"], sort_key=0)
def serve(
    *,
    players: Annotated[int, Parameter(help=HELP["players"])],
    out: Annotated[str, Parameter(help=HELP["out"])] = DEFAULTS["out"],
    host: Annotated[str, Parameter(help=HELP["host"])] = DEFAULTS["host"],
    port: Annotated[int, Parameter(help=HELP["port"])] = DEFAULTS["port"],
    token: Annotated[str | None, Parameter(help=HELP["token"])] = None,
    wait: Annotated[str, Parameter(help=HELP["wait"])] = DEFAULTS["wait"],
    time: Annotated[str, Parameter(help=HELP["time"])] = DEFAULTS["time"],
    budget: Annotated[str, Parameter(help=HELP["budget"])] = DEFAULTS["budget"],
    size: Annotated[str | None, Parameter(help=HELP["size"])] = None,
) -> int:
    from mpfl_sim.pilot.command import run_serve

    with _as_input_error():
        return run_serve(players, out, host, port, token, wait, time, budget, size)


@pilot.command(help=HELP["join"], sort_key=1)
def join(
    address: Annotated[str, Parameter(help=HELP["address"])],
    /,
    *,
    token: Annotated[str, Parameter(help=HELP["join token"])],
    name: Annotated[str, Parameter(help=HELP["name"])] = DEFAULTS["name"],
    budget: Annotated[str, Parameter(help=HELP["budget"])] = DEFAULTS["budget"],
    step: Annotated[str | None, Parameter(help=HELP["step"])] = None,
) -> int:
    from mpfl_sim.pilot.command import run_join

    with _as_input_error():
        return run_join(address, token, name, budget, step)


@pilot.command(sort_key=2)
def script() -> None:
    """Print serve and join as one Python file, for machines without mpfl-sim."""
    from mpfl_sim.pilot.script import script_text

    print(script_text(), end="")
