"""A shortcut for `Replay`: a whole piece of timeline in one compiled call.

It serves a quadratic game under a server, without compression, where a player has one view and one uncounted action.
"""

from typing import NamedTuple

import numpy as np

from mpfl_sim.base.compiled import compiled
from mpfl_sim.base.streams import kernel_states
from mpfl_sim.base.timeline import COUNTED, ROUND, SENT, UPDATED
from mpfl_sim.learning.kernel import local_steps
from mpfl_sim.learning.learner import pack_all
from mpfl_sim.learning.replay import Played
from mpfl_sim.learning.state import Training

# Where a player's coordinates begin and how many there are: its own, and those that it sees.
_PLAYER = np.dtype([(name, "i8") for name in ("first", "dim", "view", "seen")])


class _Game(NamedTuple):
    players: np.ndarray
    columns: np.ndarray  # of the joint action, for each player's view in turn. Empty in a summed game
    summed: bool
    equilibrium: np.ndarray
    scale: float


class _Steps(NamedTuple):
    """Each of the two packings holds all players' tables end to end, and is empty until it is needed."""

    live: np.ndarray
    live_at: np.ndarray
    frozen: np.ndarray
    frozen_at: np.ndarray
    freeze_above: float
    batch: int
    noise_std: float
    prox_weight: float
    extrapolation: float


class _Values(NamedTuple):
    """Actions and views lie player by player, so that a player's trials are adjacent."""

    actions: np.ndarray
    views: np.ndarray
    received: np.ndarray  # under extrapolation, each view as it was sent. NaN before the first
    streams: np.ndarray
    joint: np.ndarray  # a row for each trial, as have the next three
    totals: np.ndarray
    squared: np.ndarray  # ‖x − x*‖², patched as actions are posted
    exact: np.ndarray  # its value when last worked out in full
    patches: np.ndarray  # how many since then, as one item


@compiled
def _rows(values: np.ndarray, at: int, width: int, trials: int) -> np.ndarray:
    return values[at * trials : (at + width) * trials].reshape(trials, width)


@compiled
def _refresh(game: _Game, values: _Values, trial: int) -> None:
    joint, totals, squared = values.joint, values.totals, 0.0
    for place in range(len(game.equilibrium)):
        squared += (joint[trial, place] - game.equilibrium[place]) ** 2
    values.squared[trial] = values.exact[trial] = squared
    for place in range(totals.shape[1]):
        totals[trial, place] = joint[trial, place :: totals.shape[1]].sum()


@compiled
def _play(
    entries: np.ndarray,
    sizes: np.ndarray,
    game: _Game,
    steps: _Steps,
    values: _Values,
    low: float,
    high: float,
    errors: np.ndarray,
    means: np.ndarray,
) -> tuple[int, int]:
    """Returns how many entries and rounds it read. `sizes` has the step size of each update."""
    actions, views, received, streams, joint, totals, squared, exact, patches = values
    players, columns, target, trials = game.players, game.columns, game.equilibrium, len(joint)
    rounds = updates = 0
    for read, entry in enumerate(entries):
        kind = entry.kind
        if kind == SENT and entry.node == len(players):
            player = players[entry.peer]
            for trial in range(trials):
                at = player["view"] * trials + trial * player.seen
                if game.summed:
                    for k in range(player.seen):
                        views[at + k] = totals[trial, k] - joint[trial, player.first + k]
                else:
                    for k in range(player.seen):
                        views[at + k] = joint[trial, columns[player["view"] + k]]
                for k in range(at, at + player.seen * (len(received) > 0)):
                    before, received[k] = received[k], views[k]
                    if not np.isnan(before):
                        views[k] += steps.extrapolation * (views[k] - before)
        elif kind == UPDATED:
            node, count, player = entry.node, entry["count"], players[entry.node]
            table = (
                steps.frozen[steps.frozen_at[node] :]
                if count > steps.freeze_above
                else steps.live[steps.live_at[node] :]
            )
            action = _rows(actions, player.first, player.dim, trials)
            view = _rows(views, player["view"], player.seen, trials)
            own = streams[node * trials : (node + 1) * trials]
            local_steps(
                table, own, action, view, count, sizes[updates], steps.batch, steps.noise_std, steps.prox_weight
            )
            updates += 1
        elif kind == COUNTED:
            player = players[entry.node]
            patches[0] += 1
            for trial in range(trials):
                for k in range(player.dim):
                    place = player.first + k
                    new, old = actions[player.first * trials + trial * player.dim + k], joint[trial, place]
                    joint[trial, place] = new
                    if patches[0] < len(players):
                        squared[trial] += (new - target[place]) ** 2 - (old - target[place]) ** 2
                        if game.summed:
                            totals[trial, k] += new - old
        elif kind == ROUND:
            total = 0.0
            for trial in range(trials):
                # A running sum that has fallen far has lost digits.
                if patches[0] >= len(players) or not squared[trial] >= 1e-4 * exact[trial]:
                    _refresh(game, values, trial)
                errors[rounds, trial] = squared[trial] / game.scale
                total += errors[rounds, trial]
            patches[0] *= patches[0] < len(players)
            means[rounds] = total / trials
            rounds += 1
            if not low < total / trials <= high:
                return read + 1, rounds
    return len(entries), rounds


class BatchReplay:
    def __init__(self, training: Training, trials: int) -> None:
        game, sgd = training.game.quadratic, training.sgd
        assert game
        self._training, self._full = training, sgd.batch == game.samples
        players = np.zeros(game.players, _PLAYER)
        players["dim"], players["seen"] = game.dims, [cost.cross.shape[2] for cost in game.costs]
        for start, length in (("first", "dim"), ("view", "seen")):
            players[start] = players[length].cumsum() - players[length]
        columns = np.empty(0, int) if game.summed else np.concatenate(game.columns)
        self._game = _Game(players, columns, game.summed, game.equilibrium, training.measure.scale)

        batch, matrices = (1, 1) if self._full else (sgd.batch, len(game.costs[0].own))
        unpacked = np.empty(0), np.zeros(game.players, int)
        self._steps = _Steps(
            *unpacked,
            *unpacked,
            matrices / batch,
            batch,
            float(sgd.noise_std),
            float(sgd.prox_weight),
            float(sgd.extrapolation),
        )

        joint = np.tile(game.start, (trials, 1))
        self._values = _Values(
            np.concatenate([joint[:, block].ravel() for block in game.blocks]),
            np.empty(trials * players["seen"].sum()),
            np.full(trials * players["seen"].sum() if sgd.extrapolation else 0, np.nan),
            kernel_states(training.seed, range(trials), game.players, "gradient").ravel(),
            joint,
            game.total(joint) if game.summed else np.empty((trials, 0)),
            np.zeros(trials),
            np.zeros(trials),
            np.full(1, game.players),
        )
        self._versions = np.zeros(game.players, int)

    def play(self, entries: np.ndarray, low: float, high: float) -> Played:
        kinds = entries["kind"].copy()
        updates = np.flatnonzero(kinds == UPDATED)
        counts = entries["count"][updates]
        self._pack(counts > self._steps.freeze_above)
        means = np.empty(np.count_nonzero(kinds == ROUND))
        errors = np.empty((len(means), len(self._values.joint)))
        steady = (rule := self._training.algorithm.step_size).constant and not rule.by_player
        sizes = self._steady_sizes(counts) if steady else self._changing_sizes(entries[updates])
        read, rounds = _play(entries, sizes, self._game, self._steps, self._values, low, high, errors, means)
        if not steady:
            done = entries[updates[updates < read]]
            np.add.at(self._versions, done["node"], 1)
        return Played(read, errors[:rounds], means[:rounds])

    def actions(self) -> np.ndarray:
        return self._values.joint.copy()

    def _pack(self, freezes: np.ndarray) -> None:
        game = self._training.game.quadratic
        assert game
        if not len(self._steps.frozen) and freezes.any():
            frozen, frozen_at = pack_all(game, self._full, True)
            self._steps = self._steps._replace(frozen=frozen, frozen_at=frozen_at)
        if not len(self._steps.live) and not freezes.all():
            live, live_at = pack_all(game, self._full, False)
            self._steps = self._steps._replace(live=live, live_at=live_at)

    def _steady_sizes(self, counts: np.ndarray) -> np.ndarray:
        kinds = np.unique(counts)
        return np.array([self._training.step_size(0, count, 0) for count in kinds.tolist()])[kinds.searchsorted(counts)]

    def _changing_sizes(self, updates: np.ndarray) -> np.ndarray:
        versions, sizes = self._versions.tolist(), []
        for node, count in updates[["node", "count"]].tolist():
            sizes.append(self._training.step_size(node, count, versions[node]))
            versions[node] += 1
        return np.array(sizes)
