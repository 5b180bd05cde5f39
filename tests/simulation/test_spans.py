import json

import pandas as pd
import pytest
from pytest import approx

from mpfl_sim import InputError, Result, load, simulate

# An upload takes 0.1 + 1 s, a download 0.1 + 0.5 s, and the two players compute for 0.2 s and 0.6 s.
PAIR = {
    "game": {"kind": "minimax", "dim": 2, "samples": 3},
    "algorithm": {"local_steps": 2},
    "players": {
        "step_time": ["100 ms", "300 ms"],
        "latency": "100 ms",
        "uplink": "8 Mbit/s",
        "downlink": "16 Mbit/s",
        "action_size": "1 MB",
    },
    "stop": {"rounds": 6},
}
ROUND = 0.6 + 0.6 + 1.1


def run(**changes):
    return simulate(load(PAIR, changes))


def test_spans_are_kept_only_on_request(tmp_path):
    result = run()
    result.save(tmp_path)
    assert result.spans is None
    assert not (tmp_path / "trace.json").exists()


def test_a_round_is_a_download_a_computation_and_an_upload():
    spans = run(output={"spans": 2}).spans
    own = spans[spans["player"] == 0]
    assert list(zip(own["round"], own["kind"], strict=True)) == [
        (0, "send"),
        (1, "receive"),
        (1, "compute"),
        (1, "send"),
    ]
    assert list(own["start_s"]) == approx([0, 1.1, 1.7, 1.9])
    assert list(own["end_s"]) == approx([1.1, 1.7, 1.9, 3.0])
    transfers = own[own["kind"] != "compute"]
    assert set(transfers["peer"]) == {"server"}
    assert set(transfers["bytes"]) == {1e6}


def test_the_window_holds_its_rounds_and_no_others():
    spans = run(output={"spans": 2, "spans_from": 3}).spans
    assert spans["round"].value_counts().to_dict() == {3: 6, 4: 6}
    assert (spans["start_s"].min(), spans["end_s"].max()) == approx((1.1 + 2 * ROUND, 1.1 + 4 * ROUND))


def test_the_window_is_bounded():
    with pytest.raises(InputError, match=r"output\.spans"):
        run(output={"spans": 1001})


def test_the_spans_of_a_whole_run_add_up_to_the_players_accounts():
    result = run(output={"spans": 7})
    lengths = (result.spans["end_s"] - result.spans["start_s"]).groupby([result.spans["kind"], result.spans["player"]])
    for kind in ("compute", "send", "receive"):
        assert list(lengths.sum()[kind]) == approx(list(result.players[f"{kind}_s"]))


@pytest.mark.parametrize("changes", [{"sync": {"kind": "async"}}, {"peers": {"protocol": "gossip"}}])
def test_tracing_changes_nothing(changes):
    assert run(**changes, output={"spans": 3}).history.equals(run(**changes).history)


def test_a_saved_run_has_the_table_and_the_trace(tmp_path):
    result = run(output={"spans": 2}, players={"name": ['a "quoted" <name>', "=1+1"]})
    result.save(tmp_path)
    pd.testing.assert_frame_equal(Result.load(tmp_path).spans, result.spans, check_dtype=False)
    events = json.loads((tmp_path / "trace.json").read_text(), parse_constant=pytest.fail)["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert list(names.values()) == ['a "quoted" <name>', "=1+1"]
    computing = {names[event["pid"]]: event for event in events if event["name"] == "compute"}
    assert (computing["=1+1"]["ts"], computing["=1+1"]["dur"]) == approx((1.7e6, 0.6e6))  # microseconds


def test_a_window_after_the_end_is_empty(tmp_path):
    run(output={"spans": 2, "spans_from": 50}).save(tmp_path)
    assert Result.load(tmp_path).spans.empty
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"] == []
