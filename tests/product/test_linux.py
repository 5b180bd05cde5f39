"""Round times against Linux's own TCP. docs/validation.md says how those cases were measured."""

from importlib import import_module

import numpy as np
import pytest
from kit import ROOT
from pytest import approx

pytestmark = pytest.mark.default_transport


@pytest.fixture(scope="module", autouse=True)
def on_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "analysis")
        yield


@pytest.fixture(scope="module")
def table(on_path):
    return import_module("linux_cases").compare(("packet", "tcp"))


@pytest.mark.parametrize(
    ("truth", "cases", "targets"),
    [
        ("clouds", 6, [0.05, 0.12, 0.12]),
        ("hosts", 12, [0.01, 0.03, 0.08]),
        ("modems", 54, [0.01, 0.05, 0.15]),
        ("bbr", 13, [0.02, 0.1, 0.2]),
        ("bbr loss", 2, [0.2, 0.2, 0.2]),
        ("streams", 8, [0.03, 0.12, 0.25]),
        ("cloud streams", 2, [0.12, 0.12, 0.12]),
    ],
)
@pytest.mark.parametrize("transport", ["packet", "tcp"])
def test_packets_and_the_default_give_the_real_times(table, transport, truth, cases, targets):
    errors = table.query("truth == @truth and transport == @transport")["error"]
    assert len(errors) == cases and (errors.quantile([0.5, 0.9, 1]) <= targets).all()


def test_packets_give_the_kernels_times_under_loss(table):
    lossy = table.query("truth == 'loss'")
    assert (lossy["error"] <= 0.15 + 2 * lossy["standard_error"]).all()


def test_the_formula_is_close_where_no_queue_overflows(on_path):
    cases = import_module("linux_cases")
    calm = [case for case in cases.CASES if case.get("dropped_packets") == 0 and not case["loss"]]
    assert cases.compare(("formula",), calm)["error"].median() <= 0.02


def test_validate_draws_and_concludes(table, tmp_path, capsys):
    validate = import_module("validate")
    import_module("common").show("validate", table, validate.draw, validate.conclude, tmp_path)
    assert "packet, 6 real paths" in capsys.readouterr().out


def test_the_testbeds_players_take_the_simulators_rounds():
    validate = import_module("validate")
    case, game = validate.pearl_case()
    work, rounds = import_module("testbed.work").Pearl(case), 0
    actions = [work.first_action(player) for player in range(len(work.sizes))]
    while not work.is_over(rounds, actions):
        actions = [work.update(k, own, b"".join(actions[:k] + actions[k + 1 :])) for k, own in enumerate(actions)]
        rounds += 1
    assert rounds == validate.predict_pearl(case, game, "ideal").rounds_to_epsilon


def test_the_testbeds_link_sends_in_turn_and_drops_at_its_tail():
    link = import_module("testbed.forwarder").Link({"up_bps": 8000, "up_queue_packets": 2}, "up")
    departures = [link.departure(bytes(998), now) for now in (0, 0, 0, 0, 1, 9)]
    assert np.array(departures, float) == approx([1, 2, 3, np.nan, 4, 10], nan_ok=True)
