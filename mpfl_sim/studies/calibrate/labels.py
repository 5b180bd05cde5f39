"""Which of the scenario's players each of a log's labels stands for."""

import re
from contextlib import suppress
from typing import NamedTuple

from mpfl_sim.base.errors import InputError, at_key, listed, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.fields import Names, fold
from mpfl_sim.inputs.numbering import WHOLE_NUMBER, by_name, by_number
from mpfl_sim.scenario.model import Model

_NUMBERED = rf"(?:[^\W\d_]+[ _#-]*)?{WHOLE_NUMBER}"  # as in 3, site-3 or Client #3


class Match(NamedTuple):
    players: dict[str, int]
    names: tuple[str, ...] = ()  # of the first players, where the log brings its own
    warnings: tuple[Note, ...] = ()


def match(first_lines: dict[str, int], model: Model) -> Match:
    """By name or site, else by number. A scenario whose players have neither takes the log's names."""
    count, labels = model.game.players, model.deployment.labels
    own = by_name([name or site for name, site in zip(labels["name"], labels["site"], strict=False)])
    if set(first_lines) <= set(own) and not (set(first_lines) - set(labels["name"]) and _all_digits(first_lines)):
        return Match({label: own[label] for label in first_lines})
    words = {fold(re.sub(r"[\d.,]+$", "", label)) for label in first_lines if re.fullmatch(_NUMBERED, label)}
    numbering = by_number(first_lines, count, _NUMBERED) if len(words - {"", "player"}) <= 1 else None
    if own and words - {"", "player"}:
        with suppress(InputError):
            return _by_name(first_lines, own)
    strays = [label for label in first_lines if not numbering or numbering.players.get(label) not in range(count)]
    nameless = not any(labels["name"]) and not any(labels["site"])
    if strays and nameless and len(first_lines) <= count and not any(map(_is_number, strays)):
        return _adopted(first_lines, model)
    if not numbering:
        if not own:
            raise InputError(
                f"it has {len(first_lines)} players, {listed(first_lines)}, and the scenario has {count} that it "
                "cannot match to them. Correct game.players, or set players.name."
            )
        return _by_name(first_lines, own)
    for label in strays:
        raise InputError(
            f"there is no player {quoted(label)}: the scenario has players 0 to {count - 1}. "
            "Correct the row, or change game.players.",
            f"line {first_lines[label]}",
        )
    shifted = Note("counted-from-one", "counts the players from 1, so its player 1 is player 0 here.")
    return Match(numbering.players, warnings=(shifted,) if numbering.first else ())


def _is_number(label: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+", label))


def _all_digits(labels: dict[str, int]) -> bool:
    """A map's sites may be numbered too, and a log's numbers are those of the players."""
    return all(map(_is_number, labels))


def _by_name(first_lines: dict[str, int], own: dict[str, int]) -> Match:
    names, players = Names(own, "a player's name"), {}
    for label, line in first_lines.items():
        with at_key(f"line {line}"):
            players[label] = own[names.find(label)]
    return Match(players)


def _adopted(first_lines: dict[str, int], model: Model) -> Match:
    names = tuple(sorted(first_lines, key=lambda name: (name.casefold(), name)))
    setup = model.deployment.first
    own = zip(setup.action_sizes, setup.step_times, setup.overheads, strict=True)
    alike = len({tuple(each.value for each in settings) for settings in own}) == len(set(model.local_steps)) == 1
    text = f"has names and the scenario has none, so its players are taken to be {listed(names)}, in that order."
    warnings = () if alike else (Note("order-guessed", f"{text} They differ, so say which is which in players.name."),)
    return Match({name: player for player, name in enumerate(names)}, names, warnings)
