"""Without noise, does the relative error after R rounds at the theory step stay under (1 − γτμ)^R?

This form is derived here for quadratic games, at the step of the paper's Theorem 3.3. Let e = x − x* and
G = I − γ·blockdiag(Āᵢ). A round is e⁺ = e − γPF, where P is the sum of Gᵏ over k < τ. Then ‖P‖ ≤ τ and
‖τI − P‖ ≤ γ·Lmax·τ(τ − 1)/2. With ‖F‖² ≤ ℓ⟨e, F⟩ and μ‖e‖² ≤ ⟨e, F⟩,

    ‖e⁺‖² ≤ ‖e‖² − γτζ⟨e, F⟩, where ζ = 2 − γℓτ − γ(τ − 1)·Lmax·√κ.

The theory step makes ζ ≥ 1, so ‖e⁺‖² ≤ (1 − γτμ)‖e‖².
"""

from itertools import product

import numpy as np
import pandas as pd
from common import legend_below, show
from matplotlib.figure import Figure

import mpfl_sim

GAMES = ("n-player", "minimax", "robots", "cournot", "personalized")


def run(small: bool = False) -> pd.DataFrame:
    """A row for each round that a run kept, with its error and its bound."""
    taus, seeds, rounds = ((1, 20), 1, 100) if small else ((1, 4, 20), 3, 3000)
    tables = []
    for game, tau, seed in product(GAMES, taus, range(seeds)):
        if game == "robots" and seed:
            continue  # there is only one instance
        stop = {"rounds": rounds, "epsilon": 1e-20}  # well short of rounding error, which no bound covers
        result = mpfl_sim.simulate(
            {"game": {"kind": game, "seed": seed}, "algorithm": {"local_steps": tau}, "stop": stop}
        )
        history = result.history.query("round > 0")
        bound = (1 - result.step_size * tau * result.game["mu"]) ** history["round"]
        tables.append(history[["round", "error"]].assign(bound=bound, game=game, tau=tau, seed=seed))
    return pd.concat(tables, ignore_index=True)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure()
    axes = figure.subplots()
    for number, game in enumerate(GAMES):
        for _, rows in table[table["game"] == game].groupby(["tau", "seed"]):
            axes.loglog(rows["bound"], rows["error"], color=f"C{number}", linewidth=1, label=game, zorder=9 - number)
    ends = [table["bound"].min(), 1]
    axes.loglog(ends, ends, "k--", linewidth=1, label="error = bound")
    axes.set(xlabel="The bound, (1 − γτμ)$^R$", ylabel="Relative squared error")
    axes.invert_xaxis()  # so that the rounds go from left to right
    legend_below(figure, 3)
    return figure


def conclude(table: pd.DataFrame) -> list[str]:
    last = table.groupby(["game", "tau", "seed"]).last()
    speed = np.log(last["error"]) / np.log(last["bound"])
    share = table["error"] / table["bound"]
    broken = (share > 1).sum()
    return [
        f"The bound {'fails at ' + str(broken) + ' of' if broken else 'holds at all'} {len(table):,} "
        f"recorded rounds of {len(last)} runs. The error is at most {share.max():.4f} of it.",
        f"The runs converge {speed.min():.2f} to {speed.max():.2f} times as fast as it promises.",
    ]


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)
