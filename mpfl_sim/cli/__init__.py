"""The command line. It is thin, and each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.threads import ONE_THREAD
from mpfl_sim.cli.terminal import Notes, note, prepare_streams, silence

app = App(
    name="mpfl-sim",
    help="How many seconds and bytes until ε-equilibrium? A network simulator for Multiplayer Federated Learning.",
    version=lambda: version("mpfl-sim"),
    default_parameter=Parameter(negative=(), json_list=False, show_default=False),
)
_STUDIES = "run", "check", "sweep", "explore", "compare", "tune", "solve", "upgrades"
for order, name in enumerate((*_STUDIES, "pilot", "calibrate", "report", "examples")):
    app.command(getattr(import_module(f"mpfl_sim.cli.{name}"), name))
    app[name].sort_key = order


def main(arguments: list[str] | None = None) -> int:
    """The exit status is 0 whatever the outcome, 2 for bad input or a failed write, and 130 after Ctrl-C."""
    os.environ.update(ONE_THREAD | os.environ)  # before NumPy loads, unless the user chose otherwise
    if arguments is None:  # the process is ours. Scanning the libraries' objects for cycles is a quarter of a short run
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        logging.getLogger("mpfl_sim").addHandler(Notes())
    prepare_streams()
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        return command(*bound.args, **bound.kwargs) or 0
    except (InputError, CycloptsError) as error:
        note(str(error))
        return 2
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
    except OSError as error:
        silence(sys.stdout)
        if isinstance(error, BrokenPipeError):  # as after `| head`
            return 0
        note(f"Cannot write {error.filename or 'the output'}: {error.strerror or error}. Make room, or redirect it.")
        return 2
