"""Seconds and bytes to equilibrium: a network simulator for Multiplayer Federated Learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpfl_sim.base.errors import InputError

if TYPE_CHECKING:
    from mpfl_sim.learning.method import Method as Method
    from mpfl_sim.report.explorer import explore as explore
    from mpfl_sim.results import Result as Result
    from mpfl_sim.scenario import load as load
    from mpfl_sim.studies.calibrate.study import calibrate as calibrate
    from mpfl_sim.studies.compare.result import Comparison as Comparison
    from mpfl_sim.studies.compare.study import compare as compare
    from mpfl_sim.studies.explore.result import Exploration as Exploration
    from mpfl_sim.studies.run import forecast as forecast
    from mpfl_sim.studies.run import simulate as simulate
    from mpfl_sim.studies.solve.study import solve as solve
    from mpfl_sim.studies.sweep.result import Sweep as Sweep
    from mpfl_sim.studies.sweep.study import sweep as sweep
    from mpfl_sim.studies.tune.result import Tuning as Tuning
    from mpfl_sim.studies.tune.study import tune as tune
    from mpfl_sim.studies.upgrades.study import upgrades as upgrades

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "Comparison": "studies.compare.result",
    "Exploration": "studies.explore.result",
    "Method": "learning.method",
    "Result": "results",
    "Sweep": "studies.sweep.result",
    "Tuning": "studies.tune.result",
    "calibrate": "studies.calibrate.study",
    "compare": "studies.compare.study",
    "explore": "report.explorer",
    "forecast": "studies.run",
    "load": "scenario",
    "simulate": "studies.run",
    "solve": "studies.solve.study",
    "sweep": "studies.sweep.study",
    "tune": "studies.tune.study",
    "upgrades": "studies.upgrades.study",
}
__all__ = ["InputError", *_HOMES]


def _notebook_html(result: Any) -> str:
    from mpfl_sim.report.page import notebook_html

    return notebook_html(result)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mpfl_sim' has no attribute {name!r}")
    from mpfl_sim.results.stored import Stored

    Stored._to_html = _notebook_html
    return getattr(import_module(f"mpfl_sim.{_HOMES[name]}"), name)
