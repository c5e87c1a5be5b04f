"""How often the 95% intervals hold the true score.

    python benchmarks/interval_coverage.py [--trials 1000] [--only NAME...]

A seeded population of wallets is the truth, and a simulated method has answered all its rows with many seeds. A trial
draws some wallets and some of those repeats. It takes the intervals that the main table shows: of the method, and of
its paired gain over a baseline. The true score is the mean of all repeats on all wallets.
"""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from behaviorkit.polymarket.schema import DIRECTIONS
from behaviorkit.polymarket.tasks import TASKS
from behaviorkit.respan import runs
from behaviorkit.respan.tasks import Judge
from behaviorkit.run.split import Columns, take
from behaviorkit.score.intervals import Clusters, Draws, Scale
from behaviorkit.score.metrics import Metric, measure

ALL_REPEATS, RESAMPLES = 40, 500


class Case(NamedTuple):
    wallets: int = 300
    repeats: int = 1
    spread: float = 0
    """The standard deviation of the seeds' accuracy. Their errors differ by five times as much, on a log scale."""
    mistakes: float = 1
    """Scales each wallet's chance of a mistake, which is 0.05 to 0.5."""


CASES = {
    "one seed": Case(),
    "3 like seeds": Case(repeats=3),
    "2 seeds": Case(repeats=2, spread=0.03),
    "3 seeds": Case(repeats=3, spread=0.03),
    "5 seeds": Case(repeats=5, spread=0.03),
    "10 wallets": Case(wallets=18),
    "nearly right": Case(mistakes=0.01),
    "both": Case(wallets=18, mistakes=0.03),
}


class Population:
    """Each wallet has its own number of rows, chance of a right answer, size of trade and size of error."""

    def __init__(self, task: str, case: Case, wallets: int = 10_000) -> None:
        self.random, self.form, self.case = np.random.default_rng(0), TASKS[task].form, case
        sizes = self.random.geometric(1 / 15, wallets)
        wallet = np.repeat(np.arange(wallets), sizes)
        self.rows_of = np.split(np.arange(len(wallet)), sizes.cumsum()[:-1])
        mistakes = case.mistakes * self.random.uniform(0.05, 0.5, wallets)[wallet]
        self._noise = self.random.uniform(0.1, 0.9, wallets)[wallet]
        self._labels = np.array(DIRECTIONS if task == "trade" else ("yes", "no"), object)
        self._true = self.random.integers(len(self._labels), size=len(wallet))
        amount = np.exp(self.random.normal(self.random.normal(3, 0.5, wallets)[wallet], 0.5))
        self.truth = {
            "id": np.arange(len(wallet)),
            self.form.label.name: self._labels[self._true],
            self.form.numbers[0].name: amount if task == "trade" else self.random.random(len(wallet)),
        }
        shifts = self.random.normal(size=ALL_REPEATS)
        shifts = case.spread * (shifts - shifts.mean()) / shifts.std()
        self.repeats = [self._answers(1 - mistakes + shift, np.exp(-5 * shift)) for shift in shifts]
        self.baseline = self._answers(1 - 1.3 * mistakes, 1.1)

    def _answers(self, skill: np.ndarray, noisiness: float) -> Columns:
        """One run, which is right on each row with this chance."""
        labels, number = len(self._labels), self.form.numbers[0]
        right = self.random.random(len(skill)) < skill
        top = np.clip(skill if labels == 2 else (1 + skill) / 2, 0.5, 0.99)
        rest = (1 - top) / (labels - 1)
        true_probability = np.where(right, top, rest)
        given = self.truth[number.name] * np.exp(self.random.normal(0, noisiness * self._noise))
        return {
            self.form.label.name: self._labels[np.where(right, self._true, (self._true + 1) % labels)],
            number.name: np.minimum(given, number.maximum),
            "true_probability": true_probability,
            "squared_error": 1 - 2 * true_probability + top**2 + (labels - 1) * rest**2,
        }

    def coverage(self, metrics: Sequence[Metric], trials: int) -> tuple[np.ndarray, float]:
        """For each metric, how often the intervals of the score and of the gain held the truth.

        Also gives the mean effective number of wallets.
        """
        means = [np.mean([metric.value(self.truth, answers) for answers in self.repeats]) for metric in metrics]
        gains = [mean - metric.value(self.truth, self.baseline) for metric, mean in zip(metrics, means, strict=True)]
        held, effective = np.zeros((len(metrics), 2)), 0.0
        for _ in range(trials):
            drawn = [self.rows_of[one] for one in self.random.integers(len(self.rows_of), size=self.case.wallets)]
            rows = np.concatenate(drawn)
            truth = take(self.truth, rows) | {"cluster": np.repeat(np.arange(len(drawn)), list(map(len, drawn)))}
            seeds = self.random.choice(ALL_REPEATS, self.case.repeats, replace=False)
            answers = [take(run, rows) for run in (self.baseline, *(self.repeats[seed] for seed in seeds))]
            baseline, *repeats = measure(metrics, truth, answers, RESAMPLES)
            effective += Clusters(truth["cluster"]).effective_count(np.ones(len(truth["cluster"])))
            for place, metric in enumerate(metrics):
                mean = Draws.mean([repeat[metric.name] for repeat in repeats])
                held[place] += holds(mean, means[place]), holds(mean - baseline[metric.name], gains[place])
        return held / trials, effective / trials


def holds(draws: Draws, true: float) -> bool:
    estimate = draws.estimate()
    return estimate["low"] is not None and estimate["low"] <= true <= estimate["high"]


def imported_runs(trials: int, count: int = 30, calls: int = 12) -> tuple[float, float]:
    """A judge's F1 on runs whose calls all show a behaviour or all lack it. Coverage by run, and then by trace."""
    random, [f1] = np.random.default_rng(0), Judge().metrics([])
    traces = []
    for run in range(count):
        messages = [
            {"role": role, "content": f"{run} {call}"} for call in range(calls) for role in ("user", "assistant")
        ]
        traces += [(messages[:at], messages[at]) for at in range(1, len(messages), 2)]
    by_run, by_trace = np.array(runs.of_traces(traces), object), np.arange(len(traces))
    labels, held = np.array(["absent", "present"], object), np.zeros(2)
    for _ in range(trials):
        is_present = np.repeat(random.random(count) < 0.5, calls)
        is_right = random.random(len(traces)) < np.repeat(random.beta(0.8, 0.2, count), calls)
        truth, answers = {"label": labels[1 * is_present]}, {"label": labels[1 * (is_present == is_right)]}
        for place, clusters in enumerate((by_run, by_trace)):
            [draws] = measure([f1], truth | {"cluster": clusters}, [answers], RESAMPLES)
            held[place] += holds(draws[f1.name], 0.8)
    return held[0] / trials, held[1] / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=CASES)
    options = parser.parse_args()
    cases = {name: CASES[name] for name in options.only or CASES}
    print(f"{'score / gain':26}" + "".join(f"{name:>14}" for name in cases))
    for name, task in TASKS.items():
        metrics = [metric for metric in task.metrics(["test"]) if metric.scale is not Scale.BIASED]
        results = [Population(name, case).coverage(metrics, options.trials) for case in cases.values()]
        for place, metric in enumerate(metrics):
            shares = (100 * held[place] for held, _ in results)
            print(f"{metric.name:26}" + "".join(f"{score:8.1f}/{gain:5.1f}" for score, gain in shares), flush=True)
    print(f"{'effective wallets':26}" + "".join(f"{effective:14.0f}" for _, effective in results))
    print("F1 on 30 imported runs: {:.1%}, and {:.1%} if traces were resampled".format(*imported_runs(options.trials)))


if __name__ == "__main__":
    main()
