"""The expected error of a quadratic game under a barrier, in closed form.

With e = x − x*, a round is e⁺ = Te + w. For G = I − γ(blockdiag(Āᵢ) + λI), T = I − γ(Σₖ<τ Gᵏ)J and
Cov w = γ² Σₖ<τ GᵏCGᵏᵀ, where C is the gradient noise's covariance at x*. That is exact for additive noise.
For minibatches it ignores the growth of the noise away from x*.

With extrapolation β, e⁺ = Te − βP(e − e⁻), where P is the part of I − T that comes from the others' actions, so the
state is doubled, to (e, e − e⁻). pearl-svrg moves as with full gradients.
For the residual, Je takes the place of e.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpfl_sim.games.measures import Measure
from mpfl_sim.games.quadratic import QuadraticGame
from mpfl_sim.learning.learner import Sgd

MAX_FORECAST_DIM = 300
_DOUBLINGS, _SURE = 128, 40

_State = tuple[np.ndarray, np.ndarray]  # the mean and covariance of e


class Estimate(NamedTuple):
    """Two counts of the rounds to ε. They differ only where there are few."""

    smooth: float  # with the last round as a fraction, which a search can follow downhill
    expected: float  # whole rounds, with the chance that the trials cross one round early or late


class Forecast:
    """Errors are ‖e‖² / `scale`. T and Cov w are doubled to 2ᵏ rounds, so any round costs O(log R)."""

    def __init__(self, progress: np.ndarray, noise: np.ndarray, gap: np.ndarray, scale: float, size: int) -> None:
        """T = I − `progress`. While that is small it is doubled apart from I, which would swallow its digits.

        The state's first `size` coordinates are e.
        """
        self._size = size
        self._start, self._scale, self._progress = (gap, np.zeros_like(noise)), scale, progress
        identity = np.eye(len(gap))
        self._leaps = [(transition := identity - progress, noise)]
        with np.errstate(all="ignore"):
            while len(self._leaps) <= _DOUBLINGS and 1e-17 <= np.linalg.norm(transition) < 1e30:
                noise = transition @ noise @ transition.T + noise if noise.any() else noise
                if np.linalg.norm(progress[:, :size]) < 1e-4:
                    transition = identity - (progress := 2 * progress - progress @ progress)
                else:
                    transition = transition @ transition
                self._leaps.append((transition, noise))
        self.stable = bool(np.linalg.norm(transition) < 1e-17)
        if len(self._leaps) > _SURE:  # by then round-off may have tipped it, but not the sign of |1 − λ|² − 1
            # Beside a tiny step's own effect, that of its extrapolation is of second order, and would drown it.
            tiny = np.linalg.norm(self._progress[:, :size]) < 1e-9
            values = np.linalg.eigvals(self._progress[:size, :size] if tiny else self._progress)
            self.stable = bool((abs(values) ** 2 < 2 * values.real).all())
        self.floor = float(np.trace(noise[:size, :size])) / scale if self.stable else math.inf

    @cached_property
    def spectral_radius(self) -> float:
        finite = np.isfinite(self._progress).all()
        return float(np.abs(1 - np.linalg.eigvals(self._progress)).max()) if finite else math.inf

    def _leap(self, state: _State, power: int) -> _State:
        (mean, covariance), (transition, noise) = state, self._leaps[power]
        return transition @ mean, transition @ covariance @ transition.T + noise if covariance.any() else noise

    def _after(self, rounds: int) -> _State:
        state = self._start
        for power in range(rounds.bit_length()):
            if rounds >> power & 1:
                state = self._leap(state, power)
        return state

    def _shown(self, state: _State) -> _State:
        return state[0][: self._size], state[1][: self._size, : self._size]

    def _error(self, state: _State) -> float:
        mean, covariance = self._shown(state)
        error = float(mean @ mean + covariance.trace()) / self._scale
        return math.inf if math.isnan(error) else error

    def error(self, rounds: int) -> float:
        """The expected error after so many rounds."""
        if int(rounds) >> len(self._leaps):
            return self.floor
        with np.errstate(all="ignore"):
            return self._error(self._after(int(rounds)))

    def curve(self, rounds: int) -> tuple[list[int], list[float]]:
        """The expected error at 64 to 128 evenly spaced rounds, up to `rounds`."""
        power = max(rounds.bit_length() - 7, 0)
        points = list(range(0, rounds + 1, 1 << power))
        state, errors = self._start, []
        with np.errstate(all="ignore"):
            for _ in points:
                errors.append(self._error(state))
                state = self._leap(state, min(power, len(self._leaps) - 1))  # the last leap forgets all before it
        return ([*points, rounds], [*errors, self.error(rounds)]) if points[-1] < rounds else (points, errors)

    def _scatter(self, state: _State, trials: int) -> float:
        """The standard deviation of the trials' mean error."""
        mean, covariance = self._shown(state)
        variance = (2 * np.vdot(covariance, covariance) + 4 * mean @ covariance @ mean) / trials
        return math.sqrt(max(variance, 0)) / self._scale

    def crosses_within(self, epsilon: float, trials: int, share: float) -> bool:
        """Whether the trials are sure to cross ε at `rounds_to`, give or take this share.

        Luck of three standard deviations must not move it further. Nor may the error swing, and dip under ε sooner.
        """
        if (bracket := self._bracket(epsilon)) is None:
            return False
        slack = int(share * (rounds := bracket[0] + 1))
        early, late = self._after(max(rounds - slack - 1, 0)), self._after(rounds + slack)
        lowest = self._error(early) - 3 * self._scatter(early, trials)
        errors = np.array(self.curve(rounds)[1])
        swings = (np.diff(errors[len(errors) // 2 :]) > 0).any()
        return not swings and lowest > epsilon >= self._error(late) + 3 * self._scatter(late, trials)

    def _bracket(self, epsilon: float) -> tuple[int, _State, _State] | None:
        """By bisection, the last round above ε, with the states at it and at the next."""
        if self.floor >= epsilon:
            return None
        state, rounds = self._start, 0
        for power in reversed(range(len(self._leaps))):
            ahead = self._leap(state, power)
            if self._error(ahead) > epsilon:
                state, rounds = ahead, rounds + (1 << power)
        return rounds, state, self._leap(state, 0)

    def rounds_to(self, epsilon: float) -> int | None:
        """The round at which the expected error falls to ε. None if it never does."""
        if self._error(self._start) <= epsilon:
            return 0
        bracket = self._bracket(epsilon)
        return None if bracket is None else bracket[0] + 1

    def crossing(self, epsilon: float, trials: int) -> Estimate | None:
        """`rounds_to`, as finely as a search needs it."""
        if self._error(self._start) <= epsilon:
            return Estimate(0, 0)
        if (bracket := self._bracket(epsilon)) is None:
            return None
        rounds, before, after = bracket

        def chance_above(state: _State) -> float:
            """That the trials' mean error is above ε, taking it for normal."""
            excess, scatter = self._error(state) - epsilon, self._scatter(state, trials)
            return 0.5 * math.erfc(-excess / scatter / math.sqrt(2)) if scatter > 0 else float(excess > 0)

        high, low = self._error(before), max(self._error(after), 1e-300)
        fraction = math.log(high / epsilon) / math.log(high / low) if low <= epsilon else 1.0
        return Estimate(rounds + fraction, rounds + chance_above(before) + chance_above(after))


class Forecaster:
    """Forecasts for one game and gradient noise, at any τ and γ."""

    def __init__(self, game: QuadraticGame, sgd: Sgd, measure: Measure) -> None:
        self._game, self._sgd, self._scale = game, sgd, measure.scale
        self._jacobian = game.jacobian()
        self._own = np.zeros_like(self._jacobian)
        self._noise = np.zeros_like(self._jacobian)
        covariances = game.noise_covariances(game.samples if sgd.refresh else sgd.batch, sgd.noise_std)
        for block, covariance in zip(game.blocks, covariances, strict=True):
            self._own[block, block] = self._jacobian[block, block]
            self._noise[block, block] = covariance
        self._cross = self._jacobian - self._own
        self._own += sgd.prox_weight * np.eye(len(self._own))
        self._gap, self._inverse = game.start - game.equilibrium, None
        if not measure.distance:  # a quadratic game's only other measure is the residual
            self._gap, self._inverse = self._jacobian @ self._gap, np.linalg.inv(self._jacobian)

    def __call__(self, local_steps: Sequence[int], step_sizes: Sequence[float]) -> Forecast:
        """Both arguments have a value for each player."""
        with np.errstate(all="ignore"):
            return self._of_rounds(*self.update(local_steps, step_sizes))

    def update(self, local_steps: Sequence[int], step_sizes: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """γΣₖ<τ Gᵏ, by which an update follows the gradient at its start, and Cov w. Both are block diagonal."""
        game, identity = self._game, np.eye(len(self._own))
        steps = np.repeat(local_steps, game.dims)[:, None]
        sizes = np.repeat(step_sizes, game.dims)[:, None]
        # Sum the τ steps by doubling too. All is block diagonal, so each row may follow its own τ.
        power, drift, noise = identity - sizes * self._own, sizes * identity, sizes**2 * self._noise
        all_drift, all_noise = np.zeros_like(identity), np.zeros_like(identity)
        with np.errstate(all="ignore"):
            for bit in range(max(local_steps).bit_length()):
                taken = steps >> bit & 1
                if taken.any():
                    all_drift = np.where(taken, drift + power @ all_drift, all_drift)
                    all_noise = np.where(taken, noise + power @ all_noise @ power.T, all_noise)
                power, drift, noise = power @ power, drift + power @ drift, noise + power @ noise @ power.T
        return all_drift, all_noise

    def _of_rounds(self, drift: np.ndarray, noise: np.ndarray) -> Forecast:
        jacobian, weight, gap = self._jacobian, self._sgd.extrapolation, self._gap
        progress, lead = drift @ jacobian, weight * drift @ self._cross if weight else None
        if self._inverse is not None:
            progress, noise = jacobian @ drift, jacobian @ noise @ jacobian.T
            lead = None if lead is None else jacobian @ lead @ self._inverse
        if lead is None:
            return Forecast(progress, noise, gap, self._scale, len(gap))
        # The second half is the last move, e − e⁻, whose digits survive however small the step.
        progress = np.block([[progress, lead], [progress, lead + np.eye(len(gap))]])
        return Forecast(progress, np.tile(noise, (2, 2)), np.append(gap, 0 * gap), self._scale, len(gap))

    def blind_spot(self, local_steps: int, step_size: float, rounds: float, epsilon: float) -> float:
        """Roughly what share of a round's progress is undone by the noise that grows away from x*.

        Each step adds γ²v‖e‖², where v is the variance of a batch's matrix, and a player remembers about
        1 / (γ·λmin(Āᵢ)) of its own steps.
        """
        game, batch = self._game, self._sgd.batch
        if batch == game.samples or not rounds:
            return 0.0
        spread = sum(cost.own.var(axis=0).sum() for cost in game.costs)
        curvature = max(np.linalg.eigvalsh((self._own + self._own.T) / 2)[0], 1e-300)
        if self._sgd.refresh:  # only a player's own move since its anchor has noise
            spread *= (min((local_steps - 1) * step_size, 1 / curvature) * np.linalg.norm(self._jacobian, 2)) ** 2
        else:
            spread += sum(cost.cross.var(axis=0).sum() for cost in game.costs)
        variance = spread / len(self._own) * (game.samples - batch) / (batch * (game.samples - 1))
        gap = self._gap
        progress = 1 - (epsilon * self._scale / (gap @ gap)) ** (1 / rounds)
        return float(min(local_steps, 1 / (step_size * curvature)) * step_size**2 * variance / progress)
