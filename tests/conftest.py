import sys
from pathlib import Path

import pytest
from hypothesis import settings
from kit import PLUGIN, PLUGIN_SCENARIO

from mpfl_sim.learning.algorithm import Algorithm

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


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
