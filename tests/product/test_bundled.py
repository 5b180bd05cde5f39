"""Every bundled scenario works as it is, when copied, and in each variant."""

from functools import cache

import pytest

from mpfl_sim import load, simulate
from mpfl_sim.base.documents import bundled
from mpfl_sim.cli import main
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario

pytestmark = pytest.mark.default_transport

NAMES = list(bundled())


@cache
def summary(name, variant=None):
    if variant is None:
        return simulate(name).summary
    changes = load(name).variants[variant]
    return simulate(load(name, changes)).summary if changes else summary(name)


def figure(name, key="time_to_epsilon_s"):
    return {variant: summary(name, variant)[key] for variant in load(name).variants}


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("fleet", "hospitals")])  # which have no ε
def test_it_and_its_variants_reach_epsilon_without_a_warning(name):
    for found in (summary(name), *(summary(name, variant) for variant in load(name).variants)):
        assert (found["outcome"], found["warnings"]) == ("reached", [])


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_needs_no_other_file(name, tmp_path, capsys):
    assert main(["examples", name]) == 0
    text = capsys.readouterr().out
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    assert text.startswith("# ")
    assert SavedScenario.of(Model.of(load(tmp_path / "mine.toml"))) == SavedScenario.of(Model.of(load(name)))


@pytest.mark.parametrize("name", ["wan", "clouds", "backbone", "mobile", "serverless", "compression"])
def test_wide_area_networks_use_tcp(name):
    assert load(name).network.transport == "tcp"


def test_wan_plays_the_game_of_the_paper():
    assert load("wan").game.model_dump() == load("paper").game.model_dump() == load({}).game.model_dump()


def test_the_network_changes_the_time_but_not_the_rounds():
    for name in ("clouds", "backbone"):
        assert len(set(figure(name, "rounds_to_epsilon").values())) == 1
    backbone = figure("backbone")
    assert backbone["upgraded"] < backbone["as-built"] < backbone["cable-cut"]
    assert len(set(figure("clouds").values())) == 4


def test_not_waiting_for_stragglers_pays():
    assert set(figure("stragglers", "schedule").values()) == {"barrier", "quorum", "deadline", "async", "sample"}
    for name in ("stragglers", "mobile"):
        assert figure(name)["quorum"] < figure(name)["barrier"]


def test_relay_takes_the_servers_rounds_in_less_time():
    rounds, times = figure("serverless", "rounds_to_epsilon"), figure("serverless")
    assert rounds["relay"] == rounds["server"] and times["relay"] < times["server"]


def test_the_hospitals_gain_by_bbr_under_loss():
    def hours(variant, loss):
        changes = load("hospitals").variants[variant] | {"network.loss": loss, "network.packet_check": False}
        return simulate(load("hospitals", changes)).time_to_finish_s / 3600

    # Mumbai takes 25 s for its steps and 33.2 s each way, and the server 3 s.
    assert hours("8-streams", 0) == pytest.approx(100 * 94.4 / 3600, rel=0.03)
    assert hours("bbr", 1e-4) < hours("stock", 1e-4) / 3


def test_compression_pays_on_the_thin_link():
    times = figure("compression")
    assert max(times["float16"], times["4-bit"], times["top-k"]) < times["uncompressed"]
