import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from mpfl_sim.base.threads import ONE_THREAD

os.environ.update(ONE_THREAD)  # before numpy loads

from kit import PLUGIN, PLUGIN_SCENARIO

from mpfl_sim.evaluation.workers import Workers, run_here
from mpfl_sim.learning.algorithm import Algorithm

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore Ctrl-C
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def in_this_process():
    """Starting a worker takes seconds. A module that is about workers overrides this fixture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Workers, "count", 1)
        patch.setattr(Workers, "stream", lambda self, jobs: run_here(jobs))
        yield


@pytest.fixture(scope="session")
def reference():
    """Other people's data, which is kept beside the checkout and never inside it."""
    folder = Path(__file__).parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/reference is absent")
    return folder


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
