"""How many timelines a scenario has, and how many draws of the noise on each."""

import math

from mpfl_sim.base.errors import InputError
from mpfl_sim.scenario.learning import Learning
from mpfl_sim.scenario.schema import Scenario

DEFAULT_DRAWS, MOST_DRAWS = 8, 1000
ENOUGH = 100  # timelines, before their interval is believed
MAX_STATE_NUMBERS = 1 << 27  # 1 GiB
_SPARE_NUMBERS = 1 << 21  # of state, up to which more timelines also bring more draws


def fewest_beyond(percentile: float) -> int:
    """The fewest trials of which one lies beyond it, on its outer side."""
    return math.ceil(round(100 / min(percentile, 100 - percentile), 9))


def draws_that_fit(scenario: Scenario, learning: Learning, room: int = MAX_STATE_NUMBERS) -> int:
    players, peers, length = learning.game.players, scenario.peers, len(learning.game.start)
    numbers = 4 * length * (players if peers and peers.protocol == "gossip" else 1)  # each holds an estimate of all
    # Under compression, a server tracks what each player has seen of each.
    in_step = scenario.sync.in_lockstep(players) and all(region.rounds == 1 for region in scenario.regions)
    formed = scenario.algorithm.shares_model or (scenario.server.sends == "needed" and learning.game.summed)
    seen = 0 if scenario.compression.exact or in_step or formed else players**2 // 2
    return (room - seen) // (numbers + len(scenario.regions) * length)


def count_trials(scenario: Scenario, learning: Learning, own_timelines: bool, shared: bool) -> tuple[int | None, int]:
    """The trials, and the draws on one timeline. Timelines that have `shared` rounds need the learning only once."""
    trials, fit, percentile = scenario.trials, draws_that_fit(scenario, learning), scenario.stop.percentile
    if not own_timelines:
        default = max(min(MOST_DRAWS, fit), DEFAULT_DRAWS) if scenario.precision else scenario.draws or DEFAULT_DRAWS
        trials = draws = trials or (default if learning.random else 1)
    elif trials and percentile and trials < (fewest := fewest_beyond(percentile)):
        problem = f"a percentile of {percentile:g} needs {fewest:,} trials or more. Raise this, or leave it unset."
        raise InputError(problem, "trials")
    elif not learning.random:
        draws = 1
    else:
        spare = min(draws_that_fit(scenario, learning, _SPARE_NUMBERS), MOST_DRAWS)
        draws = (
            min(trials, max(spare, DEFAULT_DRAWS)) if shared and trials and not scenario.precision else DEFAULT_DRAWS
        )
        draws = scenario.draws or draws
    if draws > fit:
        raise InputError("this run's state is over the limit of 1 GiB. Lower trials, draws, players or dim.", "trials")
    return trials, draws
