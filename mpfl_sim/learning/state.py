"""The values behind a timeline's versions: what each node knows, as the timeline's entries change it."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from mpfl_sim.base.lazy import Lazy
from mpfl_sim.base.streams import kernel_states
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.games.base import Game
from mpfl_sim.games.measures import Measure
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.learning.compression import Compressor, Encoder
from mpfl_sim.learning.joint_action import JointAction
from mpfl_sim.learning.learner import Sgd
from mpfl_sim.learning.local_steps import StepCount
from mpfl_sim.learning.step_sizes import StepSize

_COMPRESSING = ("compression", "compression of downloads")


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
    stands_in: bool = False  # whether an action stands for a model of another size


class LearningState:
    """Each kind of entry has a method. A value has a row for each draw of the noise."""

    def __init__(self, training: Training, trials: range, regions: int = 0) -> None:
        self.training, self.game, self.trials = training, training.game, trials
        game, algorithm, nodes = self.game, training.algorithm, training.game.players + 1 + regions
        states = kernel_states(training.seed, trials, game.players, "gradient")
        self.learners = Lazy(lambda player: algorithm.learner(game, player, training.sgd, states[player]))
        self.rounds = 0  # that have ended, with round 0
        self.actions = Lazy(self.start)
        self.versions = [0] * game.players
        self.uncounted: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # new actions, as others will see them
        self._streams = Lazy(lambda down: kernel_states(training.seed, trials, nodes, _COMPRESSING[down]))
        # What a regional server sends or is sent as one vector has the dimension that all players share.
        self.uploads = Lazy(lambda node: self.encoder(node, [game.dims[node % game.players]]))
        self._downloads = Lazy(lambda node: self.encoder(node, game.dims[:1], down=True))

    @cached_property
    def joint_action(self) -> JointAction:
        return self.training.algorithm.joint_action(self.game, len(self.trials), self.training.measure)

    def joint(self) -> np.ndarray:
        """The latest round's joint action, which the next may overwrite."""
        return self.joint_action.joint

    def start(self, player: int) -> np.ndarray:
        return np.tile(self.game.start[self.game.blocks[player]], (len(self.trials), 1))

    def whole(self, node: int) -> None:
        if encoder := self._downloads[node]:
            encoder.held = None

    def abandoned(self, player: int) -> None:
        raise NotImplementedError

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
        return self.post({player: queue.pop(0) for player, queue in self.uncounted.items() if queue})

    def post(self, actions: dict[int, np.ndarray]) -> list[float]:
        try:
            self.joint_action.post(actions)
        except Mistake as mistake:
            mistake.when(f"round {self.rounds:,}")
            raise
        self.rounds += 1
        return self.joint_action.squared_errors()

    def descend(self, player: int, action: np.ndarray, view: np.ndarray, steps: int) -> np.ndarray:
        step_size = self.training.step_size(player, steps, self.versions[player])
        self.versions[player] += 1
        try:
            return self.learners[player](action, view, steps, step_size)
        except Mistake as mistake:
            mistake.when(f"round {self.rounds:,}")
            raise

    def improve(self, player: int, view: np.ndarray, steps: int) -> np.ndarray:
        self.actions[player] = action = self.descend(player, self.actions[player], view, steps)
        return action

    def encoder(self, node: int, dims: list[int], down: bool = False) -> Encoder | None:
        training = self.training
        phase = node * sqrt(2) if training.stands_in else None
        return (
            None if training.compressor.exact else Encoder(training.compressor, dims, self._streams[down][node], phase)
        )

    def download(self, node: int, formed: np.ndarray) -> np.ndarray:
        """What the node holds of a sum or a model, once a server has sent it that."""
        encoder = self._downloads[node]
        return encoder.encode(formed) if encoder else formed


class SharedActions(LearningState):
    """A player compresses its action once, for all who see it. They know its start."""

    def shared(self, player: int) -> np.ndarray:
        if not (encoder := self.uploads[player]):
            return self.actions[player]
        if encoder.held is None:
            encoder.held = self.start(player)
        return encoder.encode(self.actions[player])

    def share(self, player: int, view: np.ndarray, steps: int) -> np.ndarray:
        self.improve(player, view, steps)
        self.uncounted[player].append(shared := self.shared(player))
        return shared


class Published(SharedActions):
    """A server hands out views of its joint action. It compresses those that are `sums`."""

    def __init__(self, training: Training, trials: range, sums: bool, regions: int = 0) -> None:
        super().__init__(training, trials, regions)
        self._views: defaultdict[int, list[np.ndarray]] = defaultdict(list)
        self._fresh: dict[int, np.ndarray] = {}
        self._lossy = sums and not training.compressor.exact

    def sent(self, node: int, peer: int) -> None:
        if node == self.game.players:
            self._hand(peer, self.joint_action.view(peer))

    def _hand(self, player: int, view: np.ndarray) -> None:
        self._views[player].append(self.download(player, view) if self._lossy else view)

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
        self._by_version = defaultdict(dict, {0: {player: self.start(player) for player in range(self.game.players)}})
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
