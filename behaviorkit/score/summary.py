"""From graded answers to a score."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import HubError, InputError
from behaviorkit.run.answer_key import constants
from behaviorkit.run.form import PROBABILITIES, Offered
from behaviorkit.run.results import Bootstrap, Estimate, Resampled, ScoreResult, Slice
from behaviorkit.run.split import Columns
from behaviorkit.score.intervals import RESAMPLES, SEED, Draws
from behaviorkit.score.matching import Graded
from behaviorkit.score.metrics import (
    TOKENS,
    Mean,
    Metric,
    Terms,
    as_columns,
    calibration,
    has_probabilities,
    measure,
    offers,
    row_terms,
)
from behaviorkit.score.notes import about_answers, about_data
from behaviorkit.score.slices import measure_groups

FORMAT_VERSION = 1
_CONFUSION_LABELS = 5
_NO_ANSWER = "(no answer)"
_OTHER = "(other)"


def score(run: Graded, slices: Columns, about_slices: Sequence[str]) -> ScoreResult:
    """`slices` has each row's group in each slice."""
    answers = run.answers
    metrics = list(run.metrics.values())
    by_cluster = {}
    for name, metric in run.metrics.items():
        if isinstance(metric, Mean):
            by_cluster[name] = replace(metric, name=f"{name} by cluster", by_cluster=True)
    figures = estimates([*metrics, *by_cluster.values()], run.truth, answers)

    sliced = {}
    for name, values in slices.items():
        if groups := measure_groups(values, [[run]]):
            sliced[name] = {group: Slice(rows=rows, metrics=_estimated(draws)) for group, rows, [draws] in groups}

    missing = {number.name: int(np.isnan(answers[number.name]).sum()) for number in run.task.form.numbers}
    points = []
    if has_probabilities(answers):
        missing[PROBABILITIES] = int((answers["probability_count"] <= 0).sum())
        points = calibration(answers)
    return ScoreResult(
        config=run.data.config,
        split=run.data.split,
        rows=run.rows,
        answered=run.answered,
        metrics={name: figures[name] for name in run.metrics},
        per_cluster={name: figures[mean.name] for name, mean in by_cluster.items()},
        best_constant=best_constants(run, metrics),
        failures=run.failures,
        missing_numbers=missing,
        calibration=points,
        slices=sliced,
        confusion=confusion(run),
        tokens={name.removesuffix("_tokens"): int(np.nansum(answers.get(name, 0))) for name in TOKENS},
        **run.provenance,
        **resampled(run),
        notes=[*about_answers(run), *about_data(run), *about_slices],
    )


def estimates(metrics: Sequence[Metric], truth: Columns, answers: Columns) -> dict[str, Estimate]:
    [draws] = measure(metrics, truth, [answers])
    return _estimated(draws)


def _estimated(draws: Mapping[str, Draws]) -> dict[str, Estimate]:
    return {name: draws[name].estimate() for name in draws}


def resampled(run: Graded) -> Resampled:
    clusters = len(set(run.truth["cluster"]))
    how = Bootstrap(by=run.task.resampled_by(run.data), clusters=clusters, resamples=RESAMPLES, seed=SEED)
    return Resampled(bootstrap=how, version=__version__, format_version=FORMAT_VERSION)


def best_constants(run: Graded, metrics: Sequence[Metric]) -> dict[str, float]:
    """Each metric's best value for an answer that depends on nothing but the row's outcomes."""
    fixed = list(constants(run.task.form, run.truth, _outcomes(run)))
    rates: Columns = {}
    best = {}
    for metric in metrics:
        if metric.needs_probabilities:
            rates = rates or _base_rates(run)
            best[metric.name] = metric.value(run.truth, rates)
        else:
            choose = max if metric.higher_is_better else min
            best[metric.name] = choose(metric.value(run.truth, answers) for answers in fixed)
    return best


def _outcomes(run: Graded) -> list[tuple[str, ...] | None]:
    """Each row's outcomes as a method is shown them. Where the data lists none, the task works them out."""
    if all(offers(run.truth)):
        return list(run.truth["offered"])
    shown = {}
    if run.task.form.label.open:
        with suppress(InputError, HubError):
            shown = {example.id: tuple(example.outcomes or ()) for example in run.examples()}
    return [shown.get(id) for id in run.ids]


def _base_rates(run: Graded) -> Columns:
    """The terms of giving every row its labels' shares among all these rows."""
    counts = Counter(run.labels)

    @cache
    def terms(true: str, offered: Offered) -> Terms:
        allowed = run.task.form.label.allowed(offered)
        names = allowed or counts
        total = sum(counts[name] for name in names) or 1
        return row_terms(true, allowed, {name: counts[name] / total for name in names})

    return as_columns(map(terms, run.labels, offers(run.truth))) | {"probability_count": np.ones(run.rows)}


def confusion(run: Graded) -> dict[str, dict[str, int]]:
    label = run.task.form.label
    labels = list(label.values)
    if label.open:
        totals = Counter(run.labels)
        labels = sorted(totals, key=lambda name: (-totals[name], name))[:_CONFUSION_LABELS]
    names = {None: _NO_ANSWER} | {name: name for name in labels}
    table: dict[str, Counter[str]] = {name: Counter() for name in labels}
    for (true, given), count in Counter(zip(run.labels, run.given_labels, strict=True)).items():
        table.setdefault(names.get(true, _OTHER), Counter())[names.get(given, _OTHER)] += count
    if _OTHER in chain(table, *table.values()):
        labels.append(_OTHER)
    labels.append(_NO_ANSWER)
    shown = {}
    for true, counts in table.items():
        shown[true] = {given: counts[given] for given in labels}
    return shown
