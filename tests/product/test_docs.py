"""The manual's examples run, and the output that it shows is real."""

import re
import shlex
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from kit import ROOT, cli

from mpfl_sim.games.base import GameSpec
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.scenario import Scenario

pytestmark = pytest.mark.default_transport

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def few_timelines():
    """As many as a user gets."""


def blocks(page):
    """Each block of code, with its language and the paragraph before it."""
    parts = re.split(r"^```(\w*)\n(.*?)^```\n", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    return [(parts[k].strip().split("\n\n")[-1], parts[k + 1], parts[k + 2]) for k in range(0, len(parts) - 1, 3)]


def run_session(text):
    """Commands after `$`, each followed by lines that it must print."""
    for command, shown in re.findall(r"^\$ mpfl-sim (.*)\n((?:[^$].*\n)*)", text.replace("\\\n", ""), re.M):
        reply = cli(*shlex.split(command))
        assert reply.status == 0, reply.err
        for line in set(shown.splitlines()) - {"..."}:
            assert line in reply.out


def run_briefly(text):
    """Commands whose output is not shown run on a small budget."""
    for command in re.findall(r"^mpfl-sim (.*)", text.replace("\\\n", ""), re.M):
        words = shlex.split(command, comments=True)
        if "--scheduler" not in words:
            reply = cli(*words, *(["--set", "stop.rounds=20"] if words[0] not in ("report", "examples") else []))
            assert reply.status == 0, reply.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    for family in (Algorithm, GameSpec, Schedule):  # kinds that an example defines must not outlive it
        monkeypatch.setattr(family, "kinds", dict(family.kinds))
    monkeypatch.setattr("mpfl_sim.base.plugins._IN_USE", {})
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "example"}
    for lead, language, text in blocks(page):
        if file := re.search(r"(?:Save this as|at the end of) `([\w.]+)`", lead):
            with Path(file[1]).open("a", encoding="utf-8") as out:
                out.write(text)
        elif language == "toml":
            assert set(tomllib.loads(text)) <= set(Scenario.model_fields)
        elif "import torch" in text and not find_spec("torch"):
            compile(text, page.name, "exec")
        elif language == "python":
            exec(text, names)
        elif language == "console":
            run_session(text)
        else:
            run_briefly(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_command_and_flag_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES[1:])
    commands = re.findall(r"^\W{1,2}([a-z]+)  ", cli("--help").out, re.M)
    assert {"run", "explore", "examples"} < set(commands)
    for command in commands:
        assert f"mpfl-sim {command}" in manual and f"`{command}`" in PAGES[0].read_text(encoding="utf-8")
        for flag in re.findall(r"--[a-z-]+", cli(command, "--help").out):
            assert re.search(rf"{flag}\b(?!-)", manual), (command, flag)
