"""The settings that `tune` chooses among, besides τ and the step."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.costs import sampled_cost
from mpfl_sim.evaluation.estimate import Cost
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.local_steps import Candidate
from mpfl_sim.evaluation.retiming import ROUGH_SHARE, checked_cost, needs_packets
from mpfl_sim.evaluation.ties import in_order
from mpfl_sim.network.layout import MatrixCore, RoutedCore
from mpfl_sim.scenario import override
from mpfl_sim.scenario.loading import covers, merge
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import value_list
from mpfl_sim.simulation.packet_check import with_budget
from mpfl_sim.studies.contest import SEARCHED, changed
from mpfl_sim.studies.tune.methods import method_options
from mpfl_sim.studies.values import as_cells

_PARAMETERS = "game.parameters"
MAX_CHOICES = 200
_LONG_LIST, _SHORTLIST, _SCREENED_ROUNDS, _SAMPLED_ROUNDS = 12, 3, 1000, 16


class Choice(NamedTuple):
    changes: dict[str, Any]
    model: Model


Choices = dict[str, Choice]  # by label, which is empty for the scenario as it stands


def list_choices(
    base: Model, variants: Mapping[str, dict[str, Any]], choose: Mapping[str, Iterable[Any]], methods: bool = False
) -> tuple[Choices, list[Note]]:
    """The scenario itself, then its variants crossed with the values to choose; and warnings of those left out."""
    scenario = base.scenario
    axes = [[("", {}), *variants.items()]]
    for key, given in choose.items():
        if base.stop.epsilon and key.startswith(SEARCHED):
            raise InputError("tune searches this key itself. To try given values, use sweep.", printable(key))
        values = value_list(key, given)
        axes.append([(f"{key} = {cell}", {key: value}) for cell, value in zip(as_cells(values), values, strict=True)])
    if methods:
        axes.append(method_options(base, choose))
    if (count := math.prod(map(len, axes))) > MAX_CHOICES:
        raise InputError(f"{count:,} choices are over the limit of {MAX_CHOICES}. Give fewer values.")
    paired = {"seed": scenario.seed, "trials": scenario.trials}
    choices, warnings = {"": Choice({}, base)}, []
    for parts in product(*axes):
        label = ", ".join(name for name, _ in parts if name)
        changes = merge(*(part for _, part in parts))
        # With an ε the step is replaced later, so it need not suit this choice.
        tried = changes | ({"algorithm.step_size": "tuned"} if base.stop.epsilon else {}) | paired
        model = changed(scenario, tried, f"with {quoted(label)}") if changes else base
        # Nothing says whether a Python game's keyword is part of the problem, or of the way to solve it.
        keywords = any(covers(_PARAMETERS, key) for key in changes)
        problem = model.problem._replace(game=base.problem.game) if keywords else model.problem
        if problem != model.problem:
            text = f"The choices differ in {_PARAMETERS}. If those change the game, their times do not compare."
            warnings.append(Note("other-game", text))
        if problem != base.problem:
            text = f"{quoted(label)} was left out: with another game, target or ε, it is another problem."
            warnings.append(Note("other-problem", text))
        elif all(dict(model.scenario) != dict(choice.model.scenario) for choice in choices.values()):
            choices[label] = Choice(changes, model)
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


def _stand_in(evaluator: Evaluator, model: Model, best: Candidate) -> int | list[int] | None:
    """The τ to time. For a user's method, the step times that each player's first updates take."""
    if not model.learning.own_method:
        return best.local_steps
    brief = {"sync": None, "events": None, "trials": 1, "stop": None, "stop.rounds": _SAMPLED_ROUNDS}
    players = evaluator.run(Model.of(override(model.scenario, best.settings | brief))).run.players
    each = zip(players["compute_s"] / players["updates"].clip(lower=1), model.deployment.first.step_times, strict=True)
    return [max(round(seconds / (step.value or math.inf)), 1) for seconds, step in each]


def _ranked(costs: dict[str, Cost], objective: str) -> list[str]:
    """Of sites with one price, the quicker wins."""
    order = in_order(costs, lambda site: costs[site].time)
    return in_order(order, lambda site: costs[site].of("money")) if objective == "money" else order


def shortlist_sites(
    evaluator: Evaluator, choice: Choice, best: Candidate, objective: str
) -> tuple[Choices, list[Note]]:
    """The sites where a barrier's rounds at its τ are shortest, or cheapest, and warnings of those that cannot serve.

    Under other schedules, a server beside one player would publish often and achieve little.
    """
    scenario, local_steps, costs, faults = choice.model.scenario, _stand_in(evaluator, choice.model, best), {}, []
    barrier = {"sync": None, "algorithm.step_size": 1e-12} | ({SEARCHED[0]: local_steps} if local_steps else {})
    sites = set(map_sites(choice.model)) - {choice.model.deployment.sites[choice.model.game.players]}
    models: dict[str, Model] = {}
    for site in sorted(sites):
        evaluator.show(f"Timing the server at {site}")
        try:
            models[site] = model = Model.of(override(scenario, barrier | {"server.site": site}))
            costs[site] = sampled_cost(
                with_budget(model, 0.0), _SCREENED_ROUNDS if model.stop.epsilon else model.stop.rounds
            )
        except InputError as error:
            faults.append(f"{quoted(site)}: {error.problem}")
    order = _ranked(costs, objective)[:_LONG_LIST]
    if any(needs_packets(models[site], ROUGH_SHARE) for site in order):
        evaluator.show("Timing the best sites by packets")
        rounds = min(best.rounds, _SCREENED_ROUNDS)
        order = _ranked({site: checked_cost(models[site], rounds, ROUGH_SHARE)[0] for site in order}, objective)
    shortlist = {}
    for site in order[:_SHORTLIST]:
        label, moved = ", ".join(filter(None, (best.choice, f"server.site = {site}"))), {"server.site": site}
        shortlist[label] = Choice(choice.changes | moved, Model.of(override(scenario, moved)))
    count = f"{len(faults):,} of the {len(sites) + 1:,} sites"
    return shortlist, [Note("unusable-site", f"{count} cannot hold the server. For one, {text}") for text in faults[:1]]
