"""PEARL-Prox: local steps on fᵢ + (λ/2)‖y − xᵢᵖ‖², which stops a player drifting when τ is large.

From "PEARL-Prox: Proximal Algorithm for Resolving Player Drift in Multiplayer Federated Learning".
"""

import math
from typing import Literal

from mpfl_sim.base.errors import InputError, at_key
from mpfl_sim.games.base import Constants
from mpfl_sim.learning.algorithm import Pearl
from mpfl_sim.learning.step_sizes import Constant, StepSize, Theory
from mpfl_sim.spec import Positive


class PearlProx(Pearl):
    kind: Literal["pearl-prox"] = "pearl-prox"
    prox_weight: Positive | None = None
    plain_steps = True

    def pull(self, constants: Constants) -> float:
        if weight := self.prox_weight or constants.pull:
            return weight
        with at_key("prox_weight"):
            mu, ell, l_max = constants.require("default weight")
        return ell + 2 * l_max * math.sqrt(ell / mu)  # twice the least that its Theorem 4.4 allows

    def step_limit(self, constants: Constants) -> float:
        return 2 / (self.pull(constants) + (constants.l_max or 0))

    def bind_step(self, constants: Constants, rounds: int | None) -> StepSize:
        self._refuse_theorem_steps()
        rule, limit = self.step_size, self.step_limit(constants)
        if isinstance(rule, Theory):
            rule = Constant(value=limit / 2)
        if isinstance(rule, Constant) and rule.largest > limit:
            raise InputError(
                f"{rule.largest:g} is above 2 / (λ + Lmax) = {limit:.4g}, where pearl-prox's local steps diverge. "
                "Lower it, or lower algorithm.prox_weight."
            )
        return rule.bind(constants, rounds)
