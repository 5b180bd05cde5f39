"""The values behind a timeline's versions: what each node knows, as the timeline's entries change it."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpfl_sim.base.streams import kernel_states
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.games.base import Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.learning.compression import Compressor, Encoder
from mpfl_sim.learning.learner import Sgd
from mpfl_sim.learning.local_steps import StepCount
from mpfl_sim.learning.step_sizes import StepSize


@dataclass(frozen=True)
class Training:
    seed: int
    game: Game
    algorithm: Algorithm
    sgd: Sgd
    step_count: StepCount
    step_size: StepSize
    compressor: Compressor
    rounds: int
    measure: Measure


class LearningState:
    """Each kind of entry has a method. A value has a row for each draw of the noise."""

    def __init__(self, training: Training, trials: range) -> None:
        self.training, self.game, self.trials = training, training.game, trials
        game, algorithm = self.game, training.algorithm
        states = kernel_states(training.seed, trials, game.players, "gradient")
        self.learners = [algorithm.learner(game, player, training.sgd, own) for player, own in enumerate(states)]
        self.joint_action = algorithm.joint_action(game, len(trials), training.measure)
        self.rounds = 0  # that have ended, with round 0
        self.actions = [np.tile(game.start[block], (len(trials), 1)) for block in game.blocks]
        self.versions = [0] * game.players
        self.uncounted: list[list[np.ndarray]] = [[] for _ in game.blocks]  # new actions, as others will see them

    def sent(self, node: int, peer: int) -> None:
        pass

    def used(self, node: int, peer: int) -> None:
        pass

    def counted(self, player: int) -> None:
        pass

    def updated(self, player: int, steps: int) -> None:
        raise NotImplementedError

    def round(self) -> list[float]:
        """‖x − x*‖² in each trial. Without a server, a round takes each player's next version."""
        return self.post({player: queue.pop(0) for player, queue in enumerate(self.uncounted) if queue})

    def post(self, actions: dict[int, np.ndarray]) -> list[float]:
        try:
            self.joint_action.post(actions)
        except Mistake as mistake:
            mistake.when(f"round {self.rounds:,}")
            raise
        self.rounds += 1
        return self.joint_action.squared_errors()

    def improve(self, player: int, view: np.ndarray, steps: int) -> np.ndarray:
        step_size = self.training.step_size(player, steps, self.versions[player])
        try:
            self.actions[player] = self.learners[player](self.actions[player], view, steps, step_size)
        except Mistake as mistake:
            mistake.when(f"round {self.rounds:,}")
            raise
        self.versions[player] += 1
        return self.actions[player]

    def encoder(self, player: int, dims: list[int]) -> Encoder | None:
        compressor = self.training.compressor
        return None if compressor.exact else Encoder(compressor, dims, self._compression_states[player])

    @cached_property
    def _compression_states(self) -> np.ndarray:
        return kernel_states(self.training.seed, self.trials, self.game.players, "compression")


class SharedActions(LearningState):
    """A player compresses its action once, for all who see it."""

    def __init__(self, training: Training, trials: range) -> None:
        super().__init__(training, trials)
        self._encoders = [self.encoder(player, [dim]) for player, dim in enumerate(self.game.dims)]
        self.first = [self._shared(player) for player in range(self.game.players)]

    def _shared(self, player: int) -> np.ndarray:
        encoder = self._encoders[player]
        return encoder.encode(self.actions[player]) if encoder else self.actions[player]

    def share(self, player: int, view: np.ndarray, steps: int) -> np.ndarray:
        self.improve(player, view, steps)
        self.uncounted[player].append(shared := self._shared(player))
        return shared


class Published(SharedActions):
    """A server hands out views of its joint action."""

    def __init__(self, training: Training, trials: range) -> None:
        super().__init__(training, trials)
        self._views: list[list[np.ndarray]] = [[] for _ in self.actions]
        self._fresh: dict[int, np.ndarray] = {}

    def sent(self, node: int, peer: int) -> None:
        if node == self.game.players:
            self._views[peer].append(self.joint_action.view(peer))

    def updated(self, player: int, steps: int) -> None:
        self.share(player, self._views[player].pop(0), steps)

    def counted(self, player: int) -> None:
        self._fresh[player] = self.uncounted[player].pop(0)

    def round(self) -> list[float]:
        fresh, self._fresh = self._fresh, {}
        return self.post(fresh)


class Overlapped(Published):
    """A player's first view serves two updates, so that each later one is a publication behind."""

    def updated(self, player: int, steps: int) -> None:
        if not self.versions[player]:
            self._views[player].insert(0, self._views[player][0])
        super().updated(player, steps)


class Relayed(SharedActions):
    """Each update works from the same version of all the actions that it needs."""

    def __init__(self, training: Training, trials: range) -> None:
        super().__init__(training, trials)
        self._by_version = defaultdict(dict, {0: dict(enumerate(self.first))})
        self._needs = [self.game.needs(player) for player in range(self.game.players)]
        self._round = -1

    def updated(self, player: int, steps: int) -> None:
        version, own = self.versions[player], self.actions[player]
        parts = [self._by_version[version][other] for other in self._needs[player]]
        view = sum(parts, np.zeros_like(own)) if self.game.summed else np.concatenate([own[:, :0], *parts], axis=1)
        self._by_version[version + 1][player] = self.share(player, view, steps)

    def round(self) -> list[float]:
        self._by_version.pop(self._round, None)
        self._round += 1
        return super().round()


def metropolis_weights(neighbours: list[list[int]]) -> list[dict[int, float]]:
    """Each player's weight on each neighbour. The rest of 1 stays on itself."""
    return [{j: 1 / (1 + max(len(mine), len(neighbours[j]))) for j in mine} for mine in neighbours]


class Estimated(LearningState):
    """Under gossip each player has an estimate of the joint action. At first it takes the others to be at zero.

    Without `wait`, fast players run far ahead, so the error is that of the actions as they stand.
    """

    def __init__(self, training: Training, trials: range, neighbours: list[list[int]], wait: bool) -> None:
        super().__init__(training, trials)
        game, self._wait, self._weights = self.game, wait, metropolis_weights(neighbours)
        self._estimates = [np.zeros((len(trials), len(game.start))) for _ in game.blocks]
        for estimate, block in zip(self._estimates, game.blocks, strict=True):
            estimate[:, block] = game.start[block]
        self._encoders = [{j: self.encoder(i, game.dims) for j in others} for i, others in enumerate(neighbours)]
        self._mail: defaultdict[tuple[int, int], deque[np.ndarray]] = defaultdict(deque)
        self._heard: list[dict[int, np.ndarray]] = [{} for _ in game.blocks]

    def sent(self, node: int, peer: int) -> None:
        encoder, estimate = self._encoders[node][peer], self._estimates[node]
        self._mail[node, peer].append(encoder.encode(estimate) if encoder else estimate)

    def used(self, node: int, peer: int) -> None:
        self._heard[node][peer] = self._mail[peer, node].popleft()

    def updated(self, player: int, steps: int) -> None:
        heard, block = self._heard[player], self.game.blocks[player]
        weights = {other: weight for other, weight in self._weights[player].items() if other in heard}
        mixed = (1 - sum(weights.values())) * self._estimates[player]
        for other, weight in weights.items():
            mixed += weight * heard[other]
        mixed[:, block] = self.actions[player]
        mixed[:, block] = self.improve(player, self.game.view(player, mixed), steps)
        self._estimates[player] = mixed

    def counted(self, player: int) -> None:
        if not self._wait:
            self.uncounted[player].clear()
        self.uncounted[player].append(self.actions[player])
