"""The settings that `tune` chooses among, besides τ and the step."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.progress import Show
from mpfl_sim.evaluation.costs import timeline_costs
from mpfl_sim.evaluation.local_steps import Candidate, Choice
from mpfl_sim.network.layout import MatrixCore, RoutedCore
from mpfl_sim.scenario import override
from mpfl_sim.scenario.loading import merge
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import value_list
from mpfl_sim.simulation.engine import Run
from mpfl_sim.studies.contest import changed, same_game, same_goal
from mpfl_sim.studies.tune.methods import method_options
from mpfl_sim.studies.values import as_cells

MAX_CHOICES = 200
_SHORTLIST, _SCREENED_ROUNDS, _SAMPLED_ROUNDS = 3, 1000, 16
_SEARCHED = ("algorithm.local_steps", "algorithm.step_size")


def list_choices(
    base: Model, variants: bool, choose: Mapping[str, Iterable[Any]], methods: bool = False
) -> tuple[list[Choice], list[str]]:
    """The scenario itself, then its variants crossed with the values to choose; and warnings of those left out."""
    scenario = base.scenario
    if variants and not scenario.variants:
        raise InputError("there are no variants to choose among. Add some.", "variants", scenario._source)
    axes = [[("", {}), *scenario.variants.items()] if variants else [("", {})]]
    for key, given in choose.items():
        if key.startswith(_SEARCHED):
            raise InputError("tune searches this key itself. To try given values, use sweep.", printable(key))
        values = value_list(key, given)
        axes.append([(f"{key} = {cell}", {key: value}) for cell, value in zip(as_cells(values), values, strict=True)])
    if methods:
        axes.append(method_options(base, choose))
    if (count := math.prod(map(len, axes))) > MAX_CHOICES:
        raise InputError(f"{count:,} choices are over the limit of {MAX_CHOICES}. Give fewer values.")
    paired = {"seed": scenario.seed, "trials": scenario.trials}
    choices, warnings = [Choice("", {}, base)], []
    for parts in product(*axes):
        label = ", ".join(name for name, _ in parts if name)
        changes = merge(*(part for _, part in parts))
        # The step is replaced later, so it need not suit this choice.
        tried = changes | {"algorithm.step_size": "tuned"} | paired
        model = changed(scenario, tried, f"with {quoted(label)}") if changes else base
        own = model.scenario
        same_target = own.algorithm.shares_model == scenario.algorithm.shares_model
        if not (same_target and same_game(own, scenario) and same_goal(own, scenario)):
            warnings.append(f"{quoted(label)} was left out: with another game, target or ε, it is another problem.")
        elif all(dict(own) != dict(choice.model.scenario) for choice in choices):
            choices.append(Choice(label, changes, model))
    return choices, warnings


def map_sites(model: Model) -> list[str]:
    core = model.deployment.core
    if model.scenario.peers or not isinstance(core, RoutedCore | MatrixCore):
        raise InputError(
            "choosing a site needs a server on a map. Set network.topology, links or rtt_matrix, without [peers].",
            "server.site",
            model.scenario._source,
        )
    return list(core.backbone.topology.sites if isinstance(core, RoutedCore) else core.matrix.sites)


def _stand_in(best: Candidate) -> int | list[int] | None:
    """The τ to time. For a user's method, the step times that each player's first updates take."""
    if not best.choice.model.learning.own_method:
        return best.local_steps
    brief = {"sync": None, "events": None, "trials": 1, "stop": None, "stop.rounds": _SAMPLED_ROUNDS}
    model = Model.of(override(best.choice.model.scenario, best.steps | brief))
    accounts = Run(model).execute().final
    each = zip(accounts.computing / accounts.updates.clip(1), model.deployment.first.step_times, strict=True)
    return [max(round(seconds / (step.value or math.inf)), 1) for seconds, step in each]


def shortlist_sites(best: Candidate, objective: str, show: Show) -> tuple[list[Choice], list[str]]:
    """The sites where a barrier's rounds at its τ are shortest, or cheapest, and warnings of those that cannot serve.

    Under other schedules, a server beside one player would publish often and achieve little.
    """
    choice, local_steps = best.choice, _stand_in(best)
    scenario, timed, faults = choice.model.scenario, [], []
    barrier = {"sync": None, "algorithm.step_size": 1e-12} | ({_SEARCHED[0]: local_steps} if local_steps else {})
    sites = [site for site in map_sites(choice.model) if site != choice.model.deployment.sites[choice.model.game.players]]
    for site in sites:
        show(f"Timing the server at {site}")
        try:
            model = Model.of(override(scenario, barrier | {"server.site": site}))
            time, _, money = timeline_costs(model, _SCREENED_ROUNDS)
            # Sites of one price tie, round-off apart, and then the quicker wins.
            timed.append((float(f"{money:.9g}") if objective == "money" else 0, time, site))
        except InputError as error:
            faults.append(f"{quoted(site)}: {error.problem}")
    shortlist = []
    for *_, site in sorted(timed)[:_SHORTLIST]:
        label = ", ".join(filter(None, (choice.label, f"server.site = {site}")))
        model = Model.of(override(scenario, {"server.site": site}))
        shortlist.append(Choice(label, choice.changes | {"server.site": site}, model))
    if not faults:
        return shortlist, []
    return shortlist, [f"{len(faults):,} of the {len(sites) + 1:,} sites cannot hold the server. For one, {faults[0]}"]
