"""Time the wallet bootstrap of macro-F1 against a loop over scikit-learn, at the size of Trade's published test split.

    python benchmarks/bootstrap.py

Both draw the same resamples of random labels, and must give the same interval. Ours starts from text labels and wallet
names, as `score` does. The loop is given integer labels and each wallet's rows beforehand, untimed. Times are CPU time.
"""

import argparse
import time

import numpy as np
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from behaviorkit.polymarket.schema import DIRECTIONS
from behaviorkit.score.intervals import RESAMPLES, SEED, Clusters, resample
from behaviorkit.score.metrics import F1

ROWS, WALLETS = 59_560, 2_000


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    random = np.random.default_rng(0)
    wallet = np.sort(np.concatenate([np.arange(WALLETS), random.integers(WALLETS, size=ROWS - WALLETS)]))
    true = random.choice(3, ROWS, p=[0.6, 0.2, 0.2])
    said = np.where(random.random(ROWS) < random.random(WALLETS)[wallet], true, random.integers(3, size=ROWS))
    names, labels = np.array([f"0x{one:040x}" for one in range(WALLETS)], object), np.array(DIRECTIONS, object)
    wallets, truth, answers = names[wallet], {"direction": labels[true]}, {"direction": labels[said]}

    times = []
    for _ in range(5):
        start = time.process_time()
        clusters = Clusters(wallets)
        [ours] = resample([F1("f1", "direction", DIRECTIONS).statistic(truth, answers, clusters)], clusters)
        times.append(time.process_time() - start)

    rows_of = np.split(np.arange(ROWS), np.flatnonzero(np.diff(wallet)) + 1)
    draws = np.random.default_rng(SEED)
    start = time.process_time()
    scores = []
    for _ in range(RESAMPLES):
        rows = np.concatenate([rows_of[one] for one in draws.integers(WALLETS, size=WALLETS)])
        scores.append(f1_score(true[rows], said[rows], labels=[0, 1, 2], average="macro"))
    theirs = np.quantile(scores, [0.025, 0.975])
    loop, median = time.process_time() - start, float(np.median(times))

    np.testing.assert_allclose(np.quantile(ours[1:], [0.025, 0.975]), theirs, rtol=1e-12)
    print(f"{RESAMPLES:,} resamples, {ROWS:,} rows, {WALLETS:,} wallets: both give {theirs.round(5)}")
    print(
        f"behaviorbench {median:.3f} s (median of 5), scikit-learn loop {loop:.1f} s: {loop / median:.0f} times faster"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
