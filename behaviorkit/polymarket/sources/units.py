"""Whether a file's amounts are in shares and USDC, or in the millionths of them that the chain counts."""

from typing import NamedTuple

import numpy as np

WHOLE, MILLIONTHS = UNITS = ("whole", "millionths")
_SUSPECT_SHARES = 1_000_000
"""A typical fill of this many shares is far likelier to be one share, in millionths."""
_POSSIBLE_SHARES = 10_000
"""In millionths, this is the least holding that counts."""
_ABSURD_PRICE = 1000


class Divisors(NamedTuple):
    """What each column must be divided by."""

    shares: float = 1
    usdc: float = 1


def divisors(shares: np.ndarray, usdc: np.ndarray, is_expected: bool) -> Divisors:
    """Tell which columns are in millionths.

    Millionths are whole and large. If the user has said to expect them, smaller numbers pass for them too.
    """
    typical_shares, typical_usdc = _typical(shares), _typical(usdc)
    least = _POSSIBLE_SHARES if is_expected else _SUSPECT_SHARES
    of_shares = 1e6 if typical_shares >= least and _are_whole(shares) else 1
    is_dear = typical_usdc >= _ABSURD_PRICE * typical_shares / of_shares > 0
    return Divisors(of_shares, 1e6 if is_dear and (of_shares > 1 or _are_whole(usdc)) else 1)


def _typical(values: np.ndarray) -> float:
    known = values[(values > 0) & (values < 1e30)]
    return float(np.median(known)) if len(known) else 0


def _are_whole(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool((known == np.floor(known)).all())
