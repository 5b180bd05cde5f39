"""Where should the server go? Each site of the bundled `clouds` map is tried, with light and with heavy actions."""

import pandas as pd
from common import show
from contest import conclude, draw, race

SITES = ("Virginia", "Oregon", "Frankfurt", "Tokyo", "Singapore", "Mumbai", "Sao Paulo", "Sydney")
SIZES = ("1 kB", "1 MB", "100 MB")


def run(small: bool = False) -> pd.DataFrame:
    cases = {f"{size} actions": {"players.action_size": size} for size in (SIZES[:1] if small else SIZES)}
    rivals = {site: {"server.site": site} for site in SITES}
    return race("clouds", cases, rivals, (1,), small)


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)
