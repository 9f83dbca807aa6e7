"""How sure an eval's figures are."""

import math
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% confidence interval of a share that was seen in `count` independent trials."""
    weight = _Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return 0.0 if share == 0 else centre - margin, 1.0 if share == 1 else centre + margin


def sign_test(wins: int, losses: int) -> float:
    """The chance of a score this one-sided if neither side tends to win. Ties say nothing.

    On right-or-wrong pairs, this is McNemar's exact test.
    """
    count, fewer = wins + losses, min(wins, losses)
    ways = tail = 1
    for chosen in range(fewer):
        ways = ways * (count - chosen) // (chosen + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << count))
