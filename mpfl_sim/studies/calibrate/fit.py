"""The latencies and rates at which the pilot, played through the scenario's transport, takes its logged times."""

from collections import Counter
from dataclasses import replace
from math import inf
from operator import itemgetter

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from mpfl_sim.base.progress import Show
from mpfl_sim.evaluation.pilot import UP, play
from mpfl_sim.network.layout import Access, Layout, Setting
from mpfl_sim.network.linux import QUEUE_PACKETS, SEGMENT_BYTES
from mpfl_sim.network.transports import PACKET, TCP
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.opening import CONNECTION_S
from mpfl_sim.simulation.packet_need import LONGEST_S, MESSAGE_S, SEGMENT_S
from mpfl_sim.studies.calibrate.pilot import OPENINGS, Pilot

KEYS = ("uplink", "downlink", "latency")  # the rates in the order of the directions
LATENCY = KEYS.index("latency")
_KNEE = 0.03  # errors count as their squares up to this share, and from there in proportion, so strays pull little
_JUMP = 0.03  # more than a step of 1% can do to a time, unless a window halves. That is no slope to follow
_SHARES, _FACTORS = (0.9, 0.5, 0.25, 0.1), (0.7, 0.85, 0.95, 1.1)  # of a transfer's time, and of a value
_LEAPS_IN_TURN = (0.3, 0.6, 0.85, 1.15, 1.5)
_SCAN, _SCAN_FROM = (0.6, 1.5, 0.8, 1.25, 0.9, 1.12, 0.95, 1.06, 0.975, 1.025, 0.99, 1.01), 0.02
_MOST_STEPS, _MOST_TOGETHER, _MOST_TURNS, _MOST_RETRIES, _MOST_CHECKS = 20, 16, 24, 2, 4
# The work is counted, in seconds of one core, so that a log gives one result on any machine.
_BUDGET_S, _BUDGET_EACH_S = 6.0, 0.18  # for each of: the formula, the packets' checks, and the search for queues
_TRANSFER_S, _FEWEST_STEPS = 30e-6, 3


class Effort:
    """What all the fits of one log have played."""

    def __init__(self, players: int, show: Show) -> None:
        self.budget_s, self.spent_s, self._plays, self._show = _BUDGET_S + _BUDGET_EACH_S * players, 0.0, 0, show

    def count(self, work_s: float) -> None:
        self._plays, self.spent_s = self._plays + 1, self.spent_s + work_s
        self._show(f"Fitting the links: try {self._plays:,}")

    @property
    def spare(self) -> bool:
        return self.spent_s < self.budget_s


class Fit:
    """`values` has a row for each player, all in seconds: what its largest upload and its largest download take at
    the link's rate, and its latency. Where `free` is false, the scenario's own setting is used instead. Only the
    transfers that are `used` have errors. `in_turn` leaves out those in a crowd.

    Players that share no full link do not affect each other, so one play of the pilot tries a change for them all.
    """

    def __init__(self, model: Model, pilot: Pilot, server: Access, effort: Effort, in_turn: bool) -> None:
        self._model, self.pilot, self.server, self._effort = model, pilot, server, effort
        self._knee, self._openings = _KNEE, np.zeros(pilot.players, int)
        self._script = pilot.script(self._openings)
        self._offsets: np.ndarray | float = 0.0  # what packets add to each of the formula's errors
        self._by_packets: dict[tuple, np.ndarray] = {}
        self.used = ~(pilot.in_crowd & in_turn)
        seconds, layout = np.where(self.used, pilot.seconds, np.nan), model.layout
        self.given_rates = np.array([[node.uplink.value, node.downlink.value] for node in layout.nodes[:-1]])
        sizes = np.where(np.isnan(seconds), 0, pilot.sizes)
        self.largest = sizes.max(axis=1).T
        logged = np.ma.masked_invalid(seconds)
        smallest = np.ma.array(pilot.sizes, mask=logged.mask).min(axis=(0, 1)).filled(0)
        small = np.ma.masked_where(pilot.sizes > 4 * smallest, logged)
        self.quickest = np.ma.median(small, axis=(0, 1)).filled(1)  # not the least, which may be a stray
        self.free = np.column_stack([self.largest > 0, logged.count(axis=(0, 1)) > 0])
        beyond = [layout.latency(p, pilot.players) - layout.nodes[p].latency.value for p in range(pilot.players)]
        # No link is slower than its messages were. From there a quicker one always shows, if it matters at all.
        large = np.ma.masked_where((sizes == 0) | (4 * sizes < self.largest.T[:, None]), seconds)
        paces = (
            np.ma.median(np.maximum(large - 0.8 * self.quickest, 0.2 * large) / sizes.clip(1e-9), axis=1).filled(0).T
        )
        self.values = np.column_stack([paces * self.largest, (0.8 * self.quickest - beyond).clip(0)])
        self.scales = np.column_stack([np.ma.median(large, axis=1).filled(1).T, self.quickest])

    def rates(self, values: np.ndarray) -> np.ndarray:
        """In bytes a second, for each player and direction."""
        return self.largest.clip(1) / np.maximum(values[:, :LATENCY], 1e-6 * self.scales[:, :LATENCY])

    def stand_ins(self, server: Access) -> dict[int, float]:
        """Uplinks that the server's link hides, and that the scenario leaves unlimited.

        No real one is, and its bursts would overflow a shallow queue far more than any real one's do.
        """
        if not self._model.layout.transport.tcp or server.queues[1] >= QUEUE_PACKETS or server.downlink.value == inf:
            return {}
        hidden = ~self.free[:, UP] & np.isinf(self.given_rates[:, UP]) & self.pilot.large[UP].any(axis=0)
        return dict.fromkeys(np.flatnonzero(hidden).tolist(), 2 * server.downlink.value)

    def _layout(self, values: np.ndarray, server: Access | None = None) -> Layout:
        """With the formula in place of packets."""
        layout = self._model.deployment.setup(0).layout  # with the same draws every time
        nodes = [*layout.nodes[:-1], server or self.server]
        for player, rate in self.stand_ins(nodes[-1]).items():
            nodes[player] = replace(nodes[player], uplink=Setting(rate))
        numbers = np.column_stack([self.rates(values), values[:, LATENCY]]).tolist()
        for player, free in enumerate(self.free):
            own: dict = {key: Setting(value) for key, value, on in zip(KEYS, numbers[player], free, strict=True) if on}
            nodes[player] = replace(nodes[player], **own)
        transport = TCP if layout.transport.packets else layout.transport
        return replace(layout, nodes=nodes, transport=transport, eventful=False, in_order=False)

    def _played(self, layout: Layout) -> np.ndarray:
        self._effort.count(0 if layout.transport.packets else _TRANSFER_S * np.isfinite(self._script.sizes).sum())
        return play(layout, self._script).clip(1e-12)

    def seconds(self, server: Access, packets: bool) -> np.ndarray:
        """What every transfer takes with that server: by `packets`, if the transport and the budget allow."""
        layout = self._layout(self.values, server)
        if not (packets and self.packet_plays):
            return self._played(layout)
        key = server, self.values.tobytes(), self.free.tobytes(), self._openings.tobytes()
        if key not in self._by_packets:
            self._by_packets[key] = self._played(replace(layout, transport=PACKET))
        return self._by_packets[key]

    def _errors_of(self, seconds: np.ndarray) -> np.ndarray:
        return np.where(self.used, np.log(seconds / self.pilot.seconds), np.nan)

    def errors(self, values: np.ndarray) -> np.ndarray:
        """The logarithm of each transfer's simulated time over its logged one."""
        return self._errors_of(self._played(self._layout(values))) + self._offsets

    def checked_errors(self) -> np.ndarray:
        """By packets, where the transport has them. From here on the formula is taken to be as far off as now."""
        seconds = self.seconds(self.server, True)
        if self.packet_plays:
            self._offsets = np.log(seconds / self.seconds(self.server, False))
        return self._errors_of(seconds)

    @property
    def packet_plays(self) -> int:
        """How many times the budget lets packets play the pilot."""
        network, sizes = self._model.scenario.network, self._script.sizes
        wanted = network.kind.packets or (network.kind.checked and network.packet_check)
        if not wanted or not 0 < np.nanmax(self.pilot.seconds, initial=0) <= LONGEST_S:
            return 0
        work_s = np.nansum(MESSAGE_S + sizes / SEGMENT_BYTES * SEGMENT_S) + CONNECTION_S * self.pilot.players
        plays = int(self._effort.budget_s / work_s)
        return plays if plays > 2 else int(network.kind.packets)

    def crowded(self) -> bool:
        """Whether the players could come near to filling a link that they share, at the rates that are fitted."""
        if not (self.used & self.pilot.large).sum(axis=2).max() > 1 and self.pilot.large.any():
            return False
        layout, demands, users = self._layout(self.values), Counter[int](), Counter[int]()
        rates, server = layout.rates, self.pilot.players
        for player in range(server):
            up, down = layout.links(player, server), layout.links(server, player)
            for free, (own, *shared) in zip(self.free[player], (up, down[::-1]), strict=False):
                demands.update(dict.fromkeys(shared, rates[own] if free else 0.0))
                users.update(shared)
        return any(users[link] > 1 and 1.5 * demand > rates[link] for link, demand in demands.items())

    def effects(self, steps: np.ndarray, errors: np.ndarray, turns: int = 1) -> np.ndarray:
        """How the errors of each player move when one of its values does, along the last axis. Players take turns."""
        effects = np.zeros((*errors.shape, len(KEYS)))
        for key, turn in np.ndindex(len(KEYS), turns):
            if (moved := (np.arange(len(steps)) % turns == turn) & self.free[:, key]).any():
                values = self.values.copy()
                values[moved, key] += steps[moved, key]
                effects[:, :, moved, key] = (self.errors(values) - errors)[:, :, moved]
        return effects

    @property
    def turns(self) -> int:
        return min(self.pilot.players, _MOST_TURNS) if self.crowded() else 1

    def run(self) -> np.ndarray:
        """Returns the errors. The formula finds the way, and packets say where it has got to."""
        errors = self._search()
        # While the crowds are left out, the server's links are still to come, and a scan would not last.
        return self.polish(scan=bool(self.used.all())) if self.packet_plays else errors

    def polish(self, scan: bool = True) -> np.ndarray:
        """From values that are nearly right."""
        errors = self.checked_errors()
        best = self._loss(errors).sum(), self.values.copy(), self._openings
        for _ in range(min(max(self.packet_plays // 10, 2), _MOST_CHECKS) - 1):
            if np.nanmax(abs(errors), initial=0) <= 0.001:
                break
            before = self.values.copy()
            self._alternate()
            errors = self.checked_errors()
            best = min(best, (self._loss(errors).sum(), self.values.copy(), self._openings), key=itemgetter(0))
            if np.allclose(before, self.values, rtol=0.002):
                break
        _, self.values, self._openings = best
        self._script = self.pilot.script(self._openings)
        affordable = self.packet_plays >= 2 * len(_SCAN)
        if scan and affordable and np.nanmax(abs(self.checked_errors()), initial=0) > _SCAN_FROM:
            self._scan()
        return self.checked_errors()

    def _scan(self) -> None:
        """Try rates by packets alone. Where slow start ends depends on the rate, which the formula cannot follow."""

        def losses() -> np.ndarray:
            errors = self._errors_of(self.seconds(self.server, True))
            return np.nansum(np.sqrt(1 + (errors / _KNEE) ** 2) - 1, axis=1).T

        start, least = self.values, (before := losses())
        for factor in _SCAN:
            kept, self.values = self.values, self.values * [factor, factor, 1]
            better = (new := losses()) < 0.9 * least
            self.values = np.where(np.pad(better, ((0, 0), (0, 1))), self.values, kept)
            least = np.where(better, new, least)
        if losses().sum() > before.sum():  # the players' changes were not independent after all
            self.values = start

    def _search(self) -> np.ndarray:
        self._knee = _KNEE
        errors = self._alternate()
        if not self._effort.spare:
            return errors
        # Where most times fit closely, the few that do not should pull even less.
        misses = abs(errors[~np.isnan(errors)])
        if len(misses) and misses.max() > (knee := max(3 * float(np.median(misses)), _KNEE / 30)) and knee < _KNEE:
            self._knee = knee
            errors = self._alternate()
        # Where another limit binds, a rate has no slope to follow, and a window that halves makes a step in it.
        if np.nanmax(abs(errors), initial=0) > 0.003 and self._effort.spare and self._leap(errors):
            errors = self._alternate()
        few = self.pilot.players <= _MOST_TOGETHER and self._effort.spare
        if few and np.nanmax(abs(errors), initial=0) > 0.001 and self.crowded():
            errors = self._descend_together(errors)
            for _ in range(_MOST_RETRIES):
                if np.nanmax(abs(errors)) <= 0.001 or not self._effort.spare or not self._leap_in_turn(errors):
                    break
                errors = self._descend_together(errors)
        return errors

    def _alternate(self) -> np.ndarray:
        """The values and the openings, in turn."""
        errors = self._descend()
        for _ in OPENINGS if self._model.layout.transport.tcp and not self.pilot.complete else ():
            if not self._choose_openings():
                break
            errors = self._descend()
        return errors

    def _choose_openings(self) -> bool:
        """The best one for all, or else each player's own best. Returns whether any has changed."""
        before = self._openings
        choices = [np.full_like(before, opening) for opening in range(len(OPENINGS))]
        losses = [self._open_with(choice) for choice in choices]
        # One player's opening moves the barrier, and so how long the others are idle: a mixture must be played too.
        for choice in (np.argmin(losses, axis=0), before):
            if not any((choice == known).all() for known in choices):
                choices.append(choice)
                losses.append(self._open_with(choice))
        self._openings = choices[np.argmin(np.sum(losses, axis=1))]
        self._script = self.pilot.script(self._openings)
        return bool((self._openings != before).any())

    def _open_with(self, openings: np.ndarray) -> np.ndarray:
        """Each player's loss."""
        self._script = self.pilot.script(openings)
        return self._loss(self.errors(self.values)).round(6)

    def _loss(self, errors: np.ndarray) -> np.ndarray:
        """Of each player."""
        return np.nansum(np.sqrt(1 + (errors / self._knee) ** 2) - 1, axis=(0, 1))

    def _keep_better(self, tries: list[np.ndarray], losses: np.ndarray) -> np.ndarray:
        """Give each player the best of these values and its own. Returns the losses."""
        for values in tries:
            better = (new := self._loss(self.errors(values))) < losses
            self.values, losses = np.where(better[:, None], values, self.values), np.minimum(new, losses)
        return losses

    def _leap(self, errors: np.ndarray) -> bool:
        losses = start = self._loss(errors)
        for way, leap in np.ndindex(LATENCY, len(_SHARES) + len(_FACTORS)):
            values = self.values.copy()
            values[:, way] = (self.scales if leap < len(_SHARES) else values)[:, way] * (*_SHARES, *_FACTORS)[leap]
            losses = self._keep_better([values], losses)
        return bool((losses < start).any())

    def _leap_in_turn(self, errors: np.ndarray) -> bool:
        """Where players share a full link, each one's rate is judged by the times of all."""
        least = start = self._loss(errors).sum()
        for player, way in np.argwhere(self.free[:, :LATENCY]):
            before = self.values
            for factor in _LEAPS_IN_TURN:
                values = before.copy()
                values[player, way] *= factor
                if (loss := self._loss(self.errors(values)).sum()) < least:
                    self.values, least = values, loss
        return bool(least < 0.99 * start)

    def _descend(self) -> np.ndarray:
        """Gauss and Newton's steps on reweighted errors, for each player apart."""
        errors = self.errors(self.values)
        for count in range(1, _MOST_STEPS + 1):
            steps = 0.01 * np.maximum(self.values, 0.05 * self.scales)
            effects, moves = self.effects(steps, errors), np.zeros_like(steps)
            slopes = np.where(abs(effects) > _JUMP, 0, effects) / steps
            for player in np.flatnonzero(self.free.any(axis=1)):
                seen, free = ~np.isnan(own := errors[:, :, player]), self.free[player]
                weights, scales = (1 + (own[seen] / self._knee) ** 2) ** -0.25, self.scales[player, free]
                # The last rows hold still what the log says nothing of.
                matrix = np.vstack([weights[:, None] * slopes[:, :, player][seen][:, free], np.diag(1e-3 / scales)])
                wanted = np.append(-weights * own[seen], np.zeros(len(scales)))
                bounds = -0.8 * self.values[player, free] - 1e-15, np.maximum(scales, self.values[player, free])
                moves[player, free] = lsq_linear(matrix, wanted, bounds, "bvls").x
            before = self._loss(errors)
            after = self._keep_better([(self.values + share * moves).clip(0) for share in (1, 0.3)], before)
            errors = self.errors(self.values)
            if (before - after < 0.003 * before + 1e-6).all() or (count >= _FEWEST_STEPS and not self._effort.spare):
                break
        return errors

    def _descend_together(self, errors: np.ndarray) -> np.ndarray:
        seen, scales, values = ~np.isnan(errors), np.maximum(self.values, 0.05 * self.scales)[self.free], self.values

        def misses(shifted: np.ndarray) -> np.ndarray:
            values[self.free] = (shifted - 1).clip(0) * scales  # away from zero, as the differences are relative
            return self.errors(values)[seen]

        start = values[self.free] / scales + 1
        step_s = (len(start) + 1) * _TRANSFER_S * np.isfinite(self._script.sizes).sum()
        steps = int(np.clip((self._effort.budget_s - self._effort.spent_s) / 2 / step_s, 2, 15))
        options = {"diff_step": 0.002, "loss": "soft_l1", "f_scale": self._knee, "ftol": 0.003, "max_nfev": steps}
        misses(least_squares(misses, start, bounds=(1 - 1e-9, inf), **options).x)
        return self.errors(values)
