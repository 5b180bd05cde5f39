"""A model is frozen, travels to a worker, and grants a shortcut only where a trait is declared."""

import pickle
from dataclasses import FrozenInstanceError, fields, replace
from functools import partial
from typing import Literal

import pytest
from kit import bowl

from mpfl_sim import load
from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.evaluator import Evaluator, shares_rounds
from mpfl_sim.network.transports import IDEAL, TRANSPORTS, TransportKind
from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.protocols import ProtocolKind

# A step of 0.5 takes five rounds to ε, each of one step and two latencies, after the first upload.
PLAIN = {
    "game": bowl(),
    "algorithm": {"step_size": 0.5},
    "players": {"latency": "10 ms"},
    "network": {"transport": "ideal"},
    "stop": {"epsilon": 1e-3},
}
TIME = 0.01 + 5 * 0.021


def plain(changes=None):
    return Model.of(load(PLAIN, changes))


def shortcuts(model):
    deployment = model.deployment
    granted = {name: getattr(deployment, name) for name in ("lockstep", "may_repeat", "replies_repeat")}
    granted |= {"may_batch": model.may_batch, "shares_rounds": shares_rounds(model)}
    return {name for name, is_granted in granted.items() if is_granted}


def time_of(model):
    return pytest.approx(Evaluator().run(model).time)


def test_a_plain_barrier_gets_every_shortcut():
    assert len(shortcuts(plain())) == 5 and time_of(plain()) == TIME


def test_a_new_protocol_gets_none():
    served = (model := plain()).deployment.protocol
    model = replace(model, deployment=replace(model.deployment, protocol=ProtocolKind(served.processes, served.state)))
    assert shortcuts(model) == set() and time_of(model) == TIME


def test_a_new_transport_is_not_taken_to_forget(monkeypatch):
    monkeypatch.setitem(TRANSPORTS, "ideal", kind := TransportKind("ideal", IDEAL.home))
    assert not any(getattr(kind, trait.name) for trait in fields(kind)[2:])
    assert "replies_repeat" not in shortcuts(plain()) and time_of(plain()) == TIME


def test_a_new_schedule_gets_none_that_rests_on_its_timing(monkeypatch):
    monkeypatch.setattr(Schedule, "kinds", dict(Schedule.kinds))

    class New(Schedule):
        kind: Literal["new"] = "new"

    assert shortcuts(model := plain({"sync.kind": "new"})) == {"may_batch"} and time_of(model) == TIME


def test_a_model_and_its_parts_are_frozen():
    model = plain()
    for part in (model, model.learning, model.deployment):
        with pytest.raises(FrozenInstanceError):
            setattr(part, fields(part)[0].name, None)


def test_the_learnings_key_leaves_out_the_network():
    assert plain().learning.key == plain({"players.latency": "1 s", "network.transport": "tcp"}).learning.key
    for changes in ({"seed": 1}, {"algorithm.step_size": 0.4}, {"stop.epsilon": 0.1}, {"game": bowl(2)}):
        assert plain(changes).learning.key != plain().learning.key


def with_latency(factor, model):
    return replace(model.deployment, factors={(0, "latency"): factor})


def test_it_survives_pickling_with_all_that_was_changed_since_its_scenario():
    model = plain({"algorithm.step_size": "tuned", "algorithm.noise_std": 1e-6}).with_trials(3)
    model = model.with_step(0.5, True, Note("no-step", "None did.")).redeployed(partial(with_latency, 2))
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.stop.trials, copy.step_sizes, copy.learning.step_was_searched) == (3, [0.5], True)
    found = Evaluator().run(copy)
    assert found.time == pytest.approx(0.02 + 5 * 0.041) and found.run.warning_codes == ["no-step"]
    assert found.run.summary == Evaluator().run(model).run.summary
