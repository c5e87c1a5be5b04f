import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from behaviorkit.dataset.samples import objects
from behaviorkit.polymarket.schema import DIRECTIONS
from behaviorkit.polymarket.tasks import TASKS
from behaviorkit.run.answer_key import constants
from behaviorkit.run.split import take
from behaviorkit.score.intervals import Clusters
from behaviorkit.score.metrics import F1, measure, probability_terms
from benchmarks.interval_coverage import CASES, Population, imported_runs

METRICS = {metric.name: metric for task in TASKS.values() for metric in task.metrics(["test"])}
METRICS = {name: one for name, one in METRICS.items() if "choice" not in name or not one.needs_probabilities}
METRICS["f1_mean"] = F1("f1_mean", "choice", ("yes",), ("a", "b"))


def random_rows(seed):
    random = np.random.default_rng(seed)
    rows = [1, 2, 3, 10, 77, 400][seed % 6]

    def pick(*values):
        return random.choice(np.array(values, object), rows)

    def gaps(values):
        return np.where(random.random(rows) < 0.2, np.nan, values)

    truth = {"id": np.arange(rows), "cluster": pick(*"uvwxyz"), "split": pick("a", "b"), "choice": pick("yes", "no")}
    truth |= {"direction": pick(*DIRECTIONS), "confidence": random.random(rows)}
    truth["amount_usdc_est"] = random.lognormal(2, 2, rows).round(seed % 2)
    answers = {"choice": pick("yes", "no", None), "direction": pick(*DIRECTIONS, None)}
    answers |= {"confidence": gaps(random.random(rows)), "amount_usdc_est": gaps(random.lognormal(2, 2, rows).round())}
    answers["shares"] = random.dirichlet([1, 1, 1], rows)
    answers["probability_count"] = np.full(rows, 3)
    given = objects([dict(zip(DIRECTIONS, shares, strict=True)) for shares in answers["shares"]])
    return truth, answers | probability_terms(TASKS["trade"].form.label, truth, given)


def reference(truth, answers):
    choice, direction = ((truth[name].astype(str), answers[name].astype(str)) for name in ("choice", "direction"))
    amount = truth["amount_usdc_est"], np.nan_to_num(answers["amount_usdc_est"])
    worst = np.where(np.isnan(answers["confidence"]), truth["confidence"] < 0.5, answers["confidence"])
    splits = [[labels[truth["split"] == split] == "yes" for labels in choice] for split in "ab"]
    true = np.array([DIRECTIONS.index(label) for label in truth["direction"]])
    top, is_top = answers["shares"].max(axis=1), answers["shares"].argmax(axis=1) == true
    sizes = np.histogram(top, np.linspace(0, 1, 11))[0]
    gaps = np.subtract(*calibration_curve(is_top.astype(int), top, n_bins=10))
    return {
        "direction_log_loss": sk.log_loss(true, answers["shares"], labels=range(3)),
        "direction_brier": sk.brier_score_loss(true, answers["shares"], labels=range(3)),
        "direction_calibration_error": np.average(np.abs(gaps), weights=sizes[sizes > 0]),
        "choice_balanced_accuracy": sk.balanced_accuracy_score(*choice),
        "choice_accuracy": sk.accuracy_score(*choice),
        "confidence_mae": sk.mean_absolute_error(truth["confidence"], worst),
        "direction_accuracy": sk.accuracy_score(*direction),
        "direction_macro_f1": sk.f1_score(*direction, labels=DIRECTIONS, average="macro", zero_division=0),
        "amount_log_mae": sk.mean_absolute_error(*np.log1p(amount)),
        "amount_mae": sk.mean_absolute_error(*amount),
        "amount_median_ae": sk.median_absolute_error(*amount),
        "f1_mean": np.mean([sk.f1_score(*pair, zero_division=0) if len(pair[0]) else 0 for pair in splits]),
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(18))
def test_every_metric_equals_scikit_learns_on_the_rows_and_on_resamples(seed):
    truth, answers = random_rows(seed)
    assert {name: one.value(truth, answers) for name, one in METRICS.items()} == pytest.approx(
        reference(truth, answers)
    )
    clusters = Clusters(truth["cluster"])
    weights = next(clusters.weights(3))
    ours = {name: metric.statistic(truth, answers, clusters)(weights) for name, metric in METRICS.items()}
    for index, drawn in enumerate(weights):
        assert drawn.sum() == clusters.count
        rows = np.repeat(truth["id"], drawn[clusters.of_row].astype(int))
        expected = reference(take(truth, rows), take(answers, rows))
        assert {name: values[index] for name, values in ours.items()} == pytest.approx(expected)


@pytest.mark.parametrize("case", ["one seed", "2 seeds", "10 wallets", "nearly right"])
def test_intervals_cover_the_truth(case):
    metrics = [METRICS["direction_accuracy"], METRICS["amount_log_mae"]]
    held, _ = Population("trade", CASES[case], wallets=2000).coverage(metrics, trials=150)
    assert ((held >= 0.9) & (held < 1)).all(), held


@pytest.mark.parametrize("seed", [1, 2, 3, 7, 8, 9])
def test_an_interval_holds_only_values_that_its_metric_can_have(seed):
    truth, answers = random_rows(seed)
    limits = {"confidence_mae": 1, "direction_brier": 2, "direction_log_loss": -np.log(1e-6)}
    metrics = [METRICS[name] for name in limits]
    first, second = measure(metrics, truth, [answers, take(answers, np.roll(truth["id"], 1))])
    for name, limit in limits.items():
        for draws in (first[name], first[name] - second[name]):
            assert np.abs(draws.interval() or 0).max() <= limit


def test_traces_of_one_run_are_resampled_together():
    by_run, by_trace = imported_runs(trials=100)
    assert by_run >= 0.9 and by_trace < 0.7


@pytest.mark.parametrize("seed", range(12))
def test_no_constant_answer_beats_the_best_constant(seed):
    truth, _ = random_rows(seed)
    rows = len(truth["id"])
    for metric in (METRICS["amount_mae"], METRICS["amount_log_mae"], METRICS["amount_median_ae"]):

        def error(amount, metric=metric):
            return metric.value(truth, {"amount_usdc_est": np.full(rows, amount)})

        best = min(metric.value(truth, one) for one in constants(TASKS["trade"].form, truth, [None] * rows))
        assert best <= min(map(error, np.linspace(0, 20, 81))) + 1e-9


def test_the_interval_of_a_share_of_independent_rows_is_wilsons():
    right = np.arange(2000) % 50 > 0
    truth = {"id": np.arange(2000), "cluster": np.arange(2000), "choice": np.ones(2000, bool)}
    [draws] = measure([METRICS["choice_accuracy"]], truth, [{"choice": right}])
    estimate, expected = (
        draws["choice_accuracy"].estimate(),
        stats.binomtest(right.sum(), 2000).proportion_ci(method="wilson"),
    )
    assert (estimate["low"], estimate["high"]) == pytest.approx(expected, abs=0.0003)
