"""docs/scenario.md names every key, kind and choice in its own section, with the defaults that the code has."""

import re
import tomllib
from typing import Literal, get_args, get_origin

import pytest
from kit import ROOT

import mpfl_sim
from mpfl_sim.games.graphs import Graph
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.learning.local_steps import LocalSteps
from mpfl_sim.learning.step_sizes import StepRule
from mpfl_sim.protocols.events import Event
from mpfl_sim.scenario.distributions import Distribution
from mpfl_sim.scenario.network import HostSpec, LinkSpec, NetworkSpec, ServerSpec
from mpfl_sim.scenario.peers import PeersSpec
from mpfl_sim.scenario.players import PlayersSpec, TraceSpec
from mpfl_sim.scenario.regions import RegionSpec
from mpfl_sim.scenario.scale import ScaleSpec
from mpfl_sim.scenario.schema import FAMILIES, CostSpec, OutputSpec, Scenario, StopSpec
from mpfl_sim.spec import Family, Spec

pytestmark = pytest.mark.default_transport

TEXT = (ROOT / "docs" / "scenario.md").read_text(encoding="utf-8")
SECTIONS = {title.strip("`[]"): body for title, body in re.findall(r"^##+ (.*)\n((?:(?!##).*\n)*)", TEXT, re.M)}
TABLES = FAMILIES | {
    "Top level": Scenario,
    "Local steps": LocalSteps,
    "Step sizes": StepRule,
    "peers": PeersSpec,
    "Graphs": Graph,
    "server": ServerSpec,
    "regions": RegionSpec,
    "players": PlayersSpec,
    "Distributions": Distribution,
    "Traces": TraceSpec,
    "network": NetworkSpec,
    "Links": LinkSpec,
    "events": Event,
    "scale": ScaleSpec,
    "stop": StopSpec,
    "cost": CostSpec,
    "output": OutputSpec,
}


def own(spec):
    """Tests define kinds of their own."""
    return spec.__module__.startswith("mpfl_sim.")


def check_fields(text, fields):
    for key, field in fields.items():
        assert f"`{key}`" in text, key
        for choice in get_args(field.annotation) if get_origin(field.annotation) is Literal else ():
            assert not isinstance(choice, str) or f'`"{choice}"`' in text, choice
        if type(field.default) in (int, float):
            assert re.search(rf"`{key}`( \|)? {re.escape(f'{field.default:,g}')}\b", text), key


def test_no_table_is_left_out():
    founders = {
        spec
        for spec in (
            *Spec.__subclasses__(),
            *NamesColumns.__subclasses__(),
            *Family.__subclasses__(),
            *HostSpec.__subclasses__(),
        )
        if own(spec)
    }
    assert founders - {Family, HostSpec, NamesColumns, *Event.kinds.values()} == set(TABLES.values())


@pytest.mark.parametrize("title", TABLES)
def test_a_section_covers_its_table(title):
    spec, text = TABLES[title], SECTIONS[title]
    check_fields(text, spec.model_fields)
    if issubclass(spec, Family):
        rows = dict(re.findall(r"^\| `([\w-]+)` \|(.*)", text.partition("| Kind |")[2], re.M))
        kinds = {name: kind for name, kind in spec.kinds.items() if own(kind)}
        assert rows.keys() == kinds.keys()
        for name, kind in kinds.items():
            shared = {spec.tag, *spec.model_fields}
            check_fields(rows[name], {key: field for key, field in kind.model_fields.items() if key not in shared})


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", TEXT, re.S), ids=lambda text: text[:7])
def test_an_example_runs(example):
    assert mpfl_sim.simulate(mpfl_sim.load(tomllib.loads(example), {"stop.rounds": 2})).rounds == 2
