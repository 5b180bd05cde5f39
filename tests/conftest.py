import gc
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from mpfl_sim.base.threads import ONE_THREAD

os.environ.update(ONE_THREAD)  # before numpy loads

from kit import PLUGIN, PLUGIN_SCENARIO

from mpfl_sim.base import compiled
from mpfl_sim.base.documents import bundled
from mpfl_sim.evaluation.workers import Workers, run_here
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.scenario import loading

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore Ctrl-C
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.set_threshold(50_000)  # scanning the libraries' objects over and over is slow
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def in_this_process():
    """Starting a worker takes seconds. A module that is about workers overrides this fixture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workers, "count", 1)
        patch.setattr(Workers, "stream", lambda self, jobs: run_here(jobs))
        yield


@pytest.fixture(scope="module", autouse=True)
def ideal_links(request):
    """A test's own scenario that names no transport gets ideal links, whose times can be worked out by hand.

    Bundled scenarios keep the default, and so does all of a module that is marked `default_transport`.
    """
    parse, kept = loading._parse, {f"{name}.toml" for name in bundled()}

    def pinned(document, changes, source, folder):
        network = document.get("network", {})
        if source not in kept and isinstance(network, dict) and "transport" not in network:
            document = document | {"network": network | {"transport": "ideal"}}
        return parse(document, changes, source, folder)

    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("default_transport"):
            patch.setattr(loading, "_parse", pinned)
        yield


@pytest.fixture(autouse=True)
def quiet_compiler(request):
    """No test's output may depend on whether it is the first to need some compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        if request.module.__name__ != "test_compiled":
            patch.setattr(compiled, "_announce", lambda: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def few_timelines():
    """Eight, where `trials` is unset. A module that is about their number overrides this fixture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mpfl_sim.evaluation.timelines.ENOUGH", 8)
        patch.setattr("mpfl_sim.evaluation.timelines._PRECISION", float("inf"))
        yield


@pytest.fixture(scope="session")
def reference():
    """Other people's data, which is kept beside the checkout and never inside it."""
    folder = Path(__file__).parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/reference is absent")
    return folder


@pytest.fixture
def blank_figures(monkeypatch):
    """A report's figures are made but not rendered, which is most of its time."""
    monkeypatch.setattr("mpfl_sim.report.page.encode", lambda chart, format: b"<svg><!-- Matplotlib --></svg>")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The arguments that name a scenario and its plugin, which leaves no trace."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Algorithm, "kinds", dict(Algorithm.kinds))
    monkeypatch.setattr("mpfl_sim.base.plugins._IN_USE", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "mine.toml").write_text(PLUGIN_SCENARIO)
    return "mine.toml", "--plugin", "mine.py"
