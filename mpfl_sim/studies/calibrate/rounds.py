"""The log's whole rounds, beside what the fit predicts for them. A barrier waits for the slowest, so scatter counts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mpfl_sim.studies.calibrate.fit import KEYS, LATENCY, Fit

Scatter = dict[tuple[int, int], np.ndarray]  # by a key's place and the player: the factors on the time that it costs
_DRAWS = 400
_MOSTLY = 0.6  # of a transfer's time. What else it took is put down to a key that costs this much
_SOME = 0.03  # relative scatter that is more than the model's own error
_LEAST_SCATTER_S = 2e-4  # what scheduling alone does to a time
_GAINS = {False: 0.015, True: 0.04}  # in the error of rounds that have large messages, and of those that have none


class Rounds:
    """`errors` are those of all the transfers, by the fitted links."""

    def __init__(self, fit: Fit, errors: np.ndarray) -> None:
        self._fit, pilot = fit, fit.pilot
        self._logged = np.where(np.isfinite(errors), pilot.seconds, np.nan)
        self._fitted = self._logged * np.exp(errors)
        self._work, self._compute = pilot.timed("work"), pilot.timed("compute_s")
        parts = np.stack([*self._logged, self._compute])
        self._whole = np.isfinite(parts).any(axis=(0, 2)) & ~pilot.warming
        self._logged_s = np.nansum(parts, axis=0).max(axis=1)
        self._small = np.asarray(~pilot.large.any(axis=(0, 2)))
        # Rounds are alike if all their sizes and steps are. Chance cancels among those, and a wrong model does not.
        shapes = np.nan_to_num(np.concatenate([*pilot.sizes, self._work], axis=1), nan=-1)
        self._kinds = np.unique(shapes, axis=0, return_inverse=True)[1].ravel()

    def _cost(self, key: int, player: int) -> np.ndarray:
        """The seconds of each of the player's transfers that go by this key."""
        fit, cost = self._fit, np.zeros(self._fitted.shape[:2])
        if key == LATENCY:
            cost += fit.values[player, LATENCY]
        else:
            cost[key] = fit.pilot.sizes[key, :, player] / fit.rates(fit.values)[player, key]
        return np.where(np.isnan(self._fitted[:, :, player]), 0, cost)

    def predicted(self, scatter: Mapping[tuple[int, int], np.ndarray]) -> np.ndarray:
        """Each round's mean time."""
        rng, slowest = np.random.default_rng(0), np.zeros((_DRAWS, len(self._whole)))
        for player, machine in enumerate(self._fit.pilot.machines):
            times = np.tile(np.nansum(self._fitted[:, :, player], axis=0), (_DRAWS, 1))
            if (timed := np.isfinite(self._compute[:, player])).any():
                times[:, timed] += machine.draws(self._work[timed, player], _DRAWS, rng)
            for key in (key for key in range(len(KEYS)) if (key, player) in scatter):
                cost = self._cost(key, player)
                times += (cost * (rng.choice(scatter[key, player], (_DRAWS, *cost.shape)) - 1)).sum(axis=1)
            slowest = np.maximum(slowest, times)
        return slowest.mean(axis=0)

    def error(self, scatter: Scatter, among: np.ndarray | bool = True) -> float | None:
        """The share of the rounds' time by which the prediction is off, summed over the kinds of round."""
        chosen = self._whole & among
        if not (total := self._logged_s[chosen].sum()):
            return None
        misses = np.bincount(self._kinds[chosen], (self.predicted(scatter) - self._logged_s)[chosen])
        return float(abs(misses).sum() / total)

    def _samples(self, key: int) -> Scatter:
        fit, found = self._fit, {}
        for player in np.flatnonzero(fit.free[:, key]).tolist():
            cost, fitted, logged = self._cost(key, player), self._fitted[:, :, player], self._logged[:, :, player]
            shown = (cost >= _MOSTLY * fitted) & fit.used[:, :, player]
            if key == LATENCY and self._small.any():
                shown &= self._small
            if shown.sum() > 2 and (misses := (logged - fitted)[shown]).std() > _LEAST_SCATTER_S:
                factors = (1 + misses / cost[shown]).clip(0.2)
                if factors.std() > _SOME:
                    found[key, player] = factors
        return found

    def scatter(self) -> Scatter:
        """What the log shows of it. Packets scatter on their own at a full queue, so it must make the rounds no worse.

        Random timing is slower to simulate, so scatter that is slight or rare must also make them better.
        """
        kept: Scatter = {}
        for keys in ([LATENCY], range(LATENCY)):
            found = {place: factors for key in keys for place, factors in self._samples(key).items()}
            small = LATENCY in keys and bool((self._small & self._whole).any())
            among = self._small if small else ~self._small
            if found and (before := self.error(kept, among)) is not None:
                wide = not small and np.median(abs(np.concatenate(list(found.values())) - 1)) > _SOME
                if (self.error(kept | found, among) or 0) < before + (0.01 if wide else -_GAINS[small]):
                    kept |= found
        return kept

    def table(self, scatter: Scatter) -> pd.DataFrame:
        pilot = self._fit.pilot
        present = np.isfinite(self._logged).any(axis=0) | np.isfinite(self._compute)
        columns = {"round": pilot.rounds, "players": present.sum(axis=1), "bytes": np.nansum(pilot.sizes, axis=(0, 2))}
        table = pd.DataFrame(columns | {"logged_s": self._logged_s, "fitted_s": self.predicted(scatter)})
        return table[self._whole].reset_index(drop=True)
