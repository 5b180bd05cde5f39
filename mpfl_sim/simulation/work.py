"""What a run took to simulate, in seconds of one core. It is counted, never timed, so no result rests on chance."""

from mpfl_sim.learning.replay import NoReplay
from mpfl_sim.simulation.engine import Run

_RUN_S, _NODE_S, _ENTRY_S, _PACKET_S = 4e-3, 1e-4, 3e-6, 1e-7
_IDLE_S = 1e-6  # of a player that is never drawn
_STEP_S, _PRODUCT_S = 2e-8, 3e-10  # of a compiled step, and of each multiplication in it
_ROW_STEP_S = 1e-6
_PYTHON_ENTRY_S, _PYTHON_STEP_S, _PYTHON_NUMBER_S = 4e-6, 2e-5, 1e-8


def work_s(run: Run) -> float:
    model, game, accounts = run.model, run.model.game, run.final
    timing = (
        _RUN_S
        + _NODE_S * len(run.timing.protocol.nodes)
        + _IDLE_S * game.players
        + _ENTRY_S * run.entries
        + _PACKET_S * float(accounts.queues["passed"].sum())
    )
    if isinstance(run.replay, NoReplay):
        return timing
    batch = model.training.sgd.batch
    step, scoring = _STEP_S + _PRODUCT_S * max(game.dims) ** 2 * (batch if batch < game.samples else 1), 0.0
    if data := game.on_rows:
        step = _ROW_STEP_S + 2 * _PRODUCT_S * game.dims[0] * min(batch, len(data.train.targets) / game.players)
        scoring = _PRODUCT_S * game.dims[0] * len(data.test.targets) * run.rounds
    elif not game.quadratic:
        step = _STEP_S + _PYTHON_NUMBER_S * max(game.dims)
    if game.runs_user_code or model.learning.own_method:
        step += _PYTHON_STEP_S
    steps = float(accounts.players["updates"] @ model.local_steps)
    return timing + model.draws * (steps * step + scoring) + (0 if model.may_batch else _PYTHON_ENTRY_S * run.entries)
