"""The paper's main table, held against pandas and scikit-learn."""

import base64
import json
import random
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

import behaviorbench as api
from behaviorkit.api.experiments import REPORTS
from behaviorkit.api.scoring import Grader
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import silent
from behaviorkit.files import InputFile
from behaviorkit.polymarket.schema import DIRECTIONS
from behaviorkit.score.intervals import RESAMPLES, SEED
from behaviorkit.score.matching import Grading
from behaviorkit.score.reports import Report
from tests import trees

GAP = {"method": "chat_1", "config": "belief-profile", "control": None, "reason": "The key was refused."}


def truth_of(tree, config):
    rows = [row for row in trees.rows(tree, config) if row["split"] == "test"]
    return pd.DataFrame(rows).set_index("sample_id")


def guesses(truth, skill, seed):
    """Answers that are right with this chance."""
    draw = random.Random(seed)
    for id, row in truth.iterrows():
        if "label_choice" in row:
            choice = row.label_choice if draw.random() < skill else draw.choice(row.outcomes)
            yield {"sample_id": id, "choice": choice.lower(), "confidence": draw.random()}
        else:
            wrong = draw.choice([one for one in DIRECTIONS if one != row.label_direction])
            direction = row.label_direction if draw.random() < skill else wrong
            shares = {one: draw.random() + (one == direction) for one in DIRECTIONS}
            yield {
                "sample_id": id,
                "direction": direction,
                "amount_usdc_est": draw.uniform(0, 50),
                "probabilities": shares,
            }


def write_run(path, like, answers, **header):
    """A run file with these answers, and the header of another one but for these keys."""
    first = json.loads(like.read_text().partition("\n")[0])
    first["behaviorbench"] |= {"model": "mine.py:predict", **header}
    replies = [{"sample_id": one.pop("sample_id"), "response": json.dumps(one), "status": "ok"} for one in answers]
    path.write_bytes(trees.lines(first, *replies))


@pytest.fixture(scope="session")
def experiment(once, simulated_tree):
    """Three repeats of one method on three configs and under two controls, and two baselines on each config."""

    def make(folder):
        folder.mkdir()
        for config in ("belief-direct", "trade-direct", "trade-retrieval"):
            for name in ("majority", "frequency"):
                api.run(config, f"baseline:{name}", like := folder / f"{config}-{name}.jsonl", data=simulated_tree)
            skills = {None: 0.9} | ({"other-markets": 0.5, "swapped": 0.1} if config == "trade-direct" else {})
            for control, skill in skills.items():
                for repeat in range(3):
                    answers = guesses(truth_of(simulated_tree, config), skill, f"{config}{repeat}")
                    path = folder / f"{config}-{control}-{repeat}.jsonl"
                    write_run(path, like, answers, name="Ours", repeat=repeat, control=control, prepare="my.py:pick")
        files = list(map(InputFile, sorted(folder.glob("*.jsonl"))))
        runs = Grader(simulated_tree, Grading()).all(files, None, None)
        report = Report(runs, silent, "paper", "baseline:majority", (), [GAP])
        for name in REPORTS:
            report.write(folder / name)
        (folder / "table.json").write_text(json.dumps(report.records()))

    return once("experiment", make)


def scores(rows):
    """scikit-learn's figures for rows that have their truth and an answer."""
    if "choice" in rows:
        true = rows.label_choice.str.lower()
        is_usual = true.isin(["yes", "no"])
        return {
            "choice_accuracy": sk.accuracy_score(true, rows.choice),
            "choice_balanced_accuracy": sk.balanced_accuracy_score(true[is_usual], rows.choice[is_usual]),
            "confidence_mae": sk.mean_absolute_error(rows.label_confidence, rows.confidence),
        }
    labels, amounts = (rows.label_direction, rows.direction), (rows.label_amount_usdc_est, rows.amount_usdc_est)
    figures = {
        "direction_accuracy": sk.accuracy_score(*labels),
        "direction_macro_f1": sk.f1_score(*labels, labels=DIRECTIONS, average="macro", zero_division=0),
        "amount_log_mae": sk.mean_absolute_error(*np.log1p(amounts)),
        "amount_mae": sk.mean_absolute_error(*amounts),
        "amount_median_ae": sk.median_absolute_error(*amounts),
    }
    if "probabilities" in rows:
        shares = pd.DataFrame(list(rows.probabilities), rows.index)[sorted(DIRECTIONS)]
        shares = shares.div(shares.sum(axis=1), axis=0)
        top = shares.max(axis=1)
        is_top = shares.eq(top, axis=0)
        gaps = top - (is_top & pd.get_dummies(rows.label_direction)).sum(axis=1) / is_top.sum(axis=1)
        figures["direction_log_loss"] = sk.log_loss(rows.label_direction, shares)
        figures["direction_brier"] = sk.brier_score_loss(rows.label_direction, shares)
        figures["direction_calibration_error"] = gaps.groupby(
            pd.cut(top, np.linspace(0, 1, 11))
        ).sum().abs().sum() / len(rows)
    return figures


def answers_in(folder, tree):
    """For each cell, a table for each repeat of its rows with their answers."""
    cells = {}
    for path in sorted(folder.glob("*.jsonl")):
        header, *replies = map(json.loads, path.read_text().splitlines())
        header = header["behaviorbench"]
        given = pd.DataFrame([{"sample_id": one["sample_id"], **json.loads(one["response"])} for one in replies])
        key = header.get("name", header["model"]), header["config"], header.get("control")
        cells.setdefault(key, []).append(truth_of(tree, header["config"]).join(given.set_index("sample_id")))
    return cells


MEANS = {
    "choice_accuracy": lambda rows: rows.choice == rows.label_choice.str.lower(),
    "confidence_mae": lambda rows: (rows.confidence - rows.label_confidence).abs(),
    "direction_accuracy": lambda rows: rows.direction == rows.label_direction,
    "amount_log_mae": lambda rows: (np.log1p(rows.amount_usdc_est) - np.log1p(rows.label_amount_usdc_est)).abs(),
    "amount_mae": lambda rows: (rows.amount_usdc_est - rows.label_amount_usdc_est).abs(),
}


def mean_of_repeats(metric, repeats):
    return sum(MEANS[metric](rows).astype(float) for rows in repeats) / len(repeats)


def margin(values, wallets, repeats, more_variance):
    """Half a symmetric interval of a mean over rows, from the same draws of wallets as the kit's."""
    by_wallet = values.groupby(wallets).agg(["sum", "count"])
    drawn = np.random.default_rng(SEED).integers(len(by_wallet), size=(RESAMPLES, len(by_wallet)))
    sums, counts = by_wallet.to_numpy()[drawn].sum(axis=1).T
    effective = len(values) ** 2 / (by_wallet["count"] ** 2).sum()
    variance = np.var(sums / counts) * effective / (effective - 1) + more_variance
    of_seeds = stats.t.ppf(0.975, len(repeats) - 1) * stats.sem(repeats) if len(repeats) > 1 else 0
    return np.hypot(stats.t.ppf(0.975, effective - 1) * np.sqrt(variance), of_seeds)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_figure_equals_that_of_pandas_and_scikit_learn(experiment, simulated_tree):
    table = json.loads((experiment / "table.json").read_text())
    cells = answers_in(experiment, simulated_tree)
    figures = {key: pd.DataFrame(map(scores, repeats)) for key, repeats in cells.items()}
    records = {(one["method"], one["config"], one["control"], one["metric"]): one for one in table}
    assert len(cells) == 11 and len(records) == len(table)
    for key, repeats in cells.items():
        reference = ("baseline:majority", key[1], None)
        for metric, values in figures[key].items():
            record, has_gain = records[*key, metric], key != reference and metric in figures[reference]
            assert record["value"] == pytest.approx(values.mean())
            assert record["sd"] == (pytest.approx(values.std()) if len(repeats) > 1 else None)
            assert record["gain"] == (
                pytest.approx(values.mean() - figures[reference][metric][0]) if has_gain else None
            )
            if metric in MEANS:
                per_row = mean_of_repeats(metric, repeats)
                wallets, value = repeats[0].wallet, record["value"]
                one_row = 0 if metric.startswith("amount") else 1 / len(per_row) ** 2
                if "mae" in metric:
                    reach = margin(per_row, wallets, values, one_row)
                    for end in (record["low"], record["high"]):
                        assert (end - value) ** 2 == pytest.approx(reach**2 * end / value)
                if has_gain:
                    reach = margin(per_row - MEANS[metric](cells[reference][0]), wallets, values, 2 * one_row)
                    assert record["gain_high"] - record["gain"] == pytest.approx(reach)

    saved = pd.read_csv(experiment / "table.csv").replace({np.nan: None})
    assert saved[list(table[0])].to_dict("records")[:-1] == [pytest.approx(record) for record in table]
    assert saved[list(GAP)].to_dict("records")[-1] == GAP


def panels_in(markdown):
    """For each task, each row's cells by their column's heading."""
    panels = {}
    for grid in markdown.split("\n\n")[1:-1]:
        header, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in grid.splitlines())
        panels[header[0]] = {line[0]: dict(zip(header[1:], line[1:], strict=True)) for line in lines}
    return panels


HEADINGS = {
    "choice_accuracy": "choice accuracy ↑",
    "confidence_mae": "confidence MAE ↓",
    "direction_accuracy": "direction accuracy ↑",
    "amount_log_mae": "amount log MAE ↓",
}
LABELS = {
    ("baseline:majority", None): "Majority label",
    ("baseline:last", None): "Last label",
    ("baseline:frequency", None): "Wallet frequency",
    ("baseline:crowd", None): "Crowd vote",
    ("Ours", None): "Ours",
    ("Ours", "other-markets"): "Ours, other markets only",
    ("Ours", "swapped"): "Ours, another wallet",
}


def test_the_table_shows_both_halves_of_each_task_with_marks_and_the_best_in_bold(experiment):
    panels = panels_in((experiment / "table.md").read_text())
    labels = list(LABELS.values())
    assert list(panels["Trade"]) == ["*Baselines*", *labels[:4], "*Methods*", *labels[4:]]
    assert list(panels["Belief"]["chat_1"].values()) == ["–"] * 2
    table = pd.read_json(experiment / "table.json", precise_float=True).replace({np.nan: None})
    for (config, metric), column in table[table.metric.isin(HEADINGS)].groupby(["config", "metric"]):
        task, interface = config.title().split("-")
        best = column.value.max() if "accuracy" in metric else column.value.min()
        for row in column.itertuples():
            value = f"**{best:.3f}**" if f"{row.value:.3f}" == f"{best:.3f}" else f"{row.value:.3f}"
            mark = "" if row.gain is None else "↑" if row.gain_low > 0 else "↓" if row.gain_high < 0 else ""
            sd = "" if row.sd is None else f" ±{row.sd:.3f}"
            cell = panels[task][LABELS[row.method, row.control]][f"{interface}: {HEADINGS[metric]}"]
            assert cell == f"{value}{mark}{sd} [{row.low:.3f}, {row.high:.3f}]"
    assert "↑" in panels["Trade"]["Ours"]["Direct: direction accuracy ↑"]
    assert "↓" in panels["Trade"]["Ours, another wallet"]["Direct: direction accuracy ↑"]


def test_the_caption_is_for_the_reader_and_advice_goes_to_the_terminal_and_the_page(experiment, cli, tmp_path):
    texts = {name: (experiment / name).read_text(errors="replace") for name in REPORTS}
    [latex_caption] = [line for line in texts["table.tex"].splitlines() if line.startswith(r"\caption")]
    printed = cli("report", *experiment.glob("*direct-None*"), "--layout", "paper", "--out", tmp_path / "t.tex").err
    for caption in (latex_caption, texts["table.md"].partition("\n")[0]):
        assert "simulated" in caption and caption.count(". ") < 5
        assert not any(words in caption for words in ("--", "&#", "baseline:", "my.py", GAP["reason"]))
    for words in ("baseline:boosted is missing", "my.py:pick"):
        assert printed.count(words) == 1 and words in texts["report.html"]
    assert GAP["reason"] in texts["report.html"] and texts["figure.pdf"].startswith("%PDF")
    assert r"chat\_1 & -- & " in texts["table.tex"] and r"\textbf{0." in texts["table.tex"]


def test_other_metrics_can_be_chosen_and_each_has_its_own_best_baseline(experiment, cli, tmp_path):
    command = ["report", *experiment.glob("*direct-None*"), "--layout", "paper", "--metric", "direction_log_loss"]
    assert cli(*command, "--out", tmp_path / "t.md").code == cli(*command, "--out", tmp_path / "t.csv").code == 0
    panels = panels_in((tmp_path / "t.md").read_text())
    assert list(panels["Trade"]["Ours"]) == ["Direct: direction log loss ↓"] and len(panels["Belief"]["Ours"]) == 2
    assert "Last label" in panels["Belief"] and "Last label" not in panels["Trade"]
    for (_, metric), rows in pd.read_csv(tmp_path / "t.csv").groupby(["config", "metric"]):
        values = rows.set_index("method").value.drop("Ours", errors="ignore")
        best = values.max() if "accuracy" in metric or "f1" in metric else values.min()
        assert values[rows.against.iloc[0]] == best
    assert 'mean "choice_brier"' in cli(*command, "--metric", "choice_bier", "--out", tmp_path / "t.md").err


def plain_file(path, tree, changed):
    """Trade answers, of which `changed(place)` gives the further fields."""
    answers = guesses(truth_of(tree, "trade-direct"), 0.9, 0)
    path.write_bytes(trees.lines(*(answer | changed(place) for place, answer in enumerate(answers))))
    return path


def test_a_metric_that_no_method_has_is_left_out_with_a_warning(simulated_tree, cli, tmp_path):
    file = plain_file(tmp_path / "mine.jsonl", simulated_tree, lambda place: {})
    options = ["--data", simulated_tree, "--layout", "paper", "--metric", "prompt_tokens"]
    ran = cli("report", file, *options, "--out", tmp_path / "t.pdf")
    assert ran.code == 0 and "No method has prompt_tokens" in ran.err and "mine.jsonl: Its column has no" in ran.err


@pytest.mark.parametrize(("failure", "means"), [({}, []), ({"status": "failed"}, [100])])
def test_tokens_are_a_metric_only_if_every_answer_has_them(failure, means, simulated_tree, tmp_path):
    file = plain_file(tmp_path / "a.jsonl", simulated_tree, lambda place: failure if place else {"prompt_tokens": 100})
    table = pd.read_csv(api.report([file], tmp_path / "t.csv", data=simulated_tree, layout="paper"))
    tokens = table[table.metric == "prompt_tokens"]
    assert tokens.value.tolist() == means and tokens.low.isna().all()


@pytest.mark.parametrize("layout", ["paper", "leaderboard"])
@pytest.mark.parametrize("numbers", [0, 1])
def test_a_caption_explains_the_dagger_only_if_a_cell_has_one(layout, numbers, simulated_tree, tmp_path):
    file = plain_file(tmp_path / "a.jsonl", simulated_tree, lambda place: {"amount_usdc_est": place < numbers and 5})
    text = api.report([file], tmp_path / "t.md", data=simulated_tree, layout=layout).read_text()
    assert ("† marks" in text) == ("† [" in text) == bool(numbers)


def named(name, experiment, simulated_tree, tmp_path):
    answers = guesses(truth_of(simulated_tree, "belief-direct"), 1, 0)
    source = {"name": str(simulated_tree), "revision": None}
    write_run(tmp_path / "run.jsonl", experiment / "belief-direct-majority.jsonl", answers, name=name, source=source)
    return [tmp_path / "run.jsonl"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_table_compiles_in_two_columns_and_stays_on_the_page(experiment, simulated_tree, tmp_path):
    files = named("Ours (α=0.5, Δ≥2×) é ł #1 & <b>_$\\x", experiment, simulated_tree, tmp_path)
    api.report(files, tmp_path / "small.tex", layout="paper")
    shutil.copy(experiment / "table.tex", tmp_path)
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\setlength{\textheight}{400pt}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}Text\input{small}\input{table}\end{document}")
    ran = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    assert ran.returncode == 0 and b"Overfull" not in ran.stdout and b"too large" not in ran.stdout, ran.stdout


def test_letters_that_pdflatex_or_the_figures_font_lacks_are_named(experiment, simulated_tree, cli, tmp_path):
    command = ["report", *named("α Ж 模型", experiment, simulated_tree, tmp_path), "--layout", "paper", "--out"]
    assert "cannot set Ж模型. Compile the table with lualatex" in cli(*command, tmp_path / "t.tex").err
    assert r"$\alpha$ Ж 模型" in (tmp_path / "t.tex").read_text()
    assert "font lacks 模型." in cli(*command, tmp_path / "t.pdf").err


def test_the_figure_marks_what_differs_and_its_legend_has_only_what_it_shows(experiment, simulated_tree, tmp_path):
    page = api.report(named("Ours", experiment, simulated_tree, tmp_path), tmp_path / "t.html", layout="paper")
    svg = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', page.read_text())[1]))
    words = [text for text in svg.itertext() if text.strip()]
    table = pd.read_csv(api.report([tmp_path / "run.jsonl"], tmp_path / "t.csv", layout="paper"))
    gains = table[table.metric == "choice_accuracy"]
    assert ("higher than the best baseline" in words) == (gains.gain_low > 0).any()
    assert ("lower than the best baseline" in words) == (gains.gain_high < 0).any()
    assert "the best baseline" in words and not any(simulated_tree.name + "/" in text for text in words)
    assert words.count("Wallet frequency") == 1 and not any("baseline:" in text for text in words)


def test_a_baseline_with_a_retriever_and_no_name_has_a_row_of_its_own(simulated_tree, tmp_path):
    def retrieve(example, known):
        return replace(example, retrieved=known.support[-1:])

    api.run("belief-retrieval", "baseline:crowd", tmp_path / "run.jsonl", data=simulated_tree, prepare=retrieve)
    text = api.report([tmp_path / "run.jsonl"], tmp_path / "t.md", layout="paper").read_text()
    assert {"Crowd vote", "crowd with test_main_table.py:retrieve"} < set(panels_in(text)["Belief"])


def test_report_makes_the_same_table_and_by_default_marks_gains_over_the_best_baseline(experiment, tmp_path, cli):
    files = sorted(experiment.glob("trade-direct-None*"))
    assert cli("report", *files, "--layout", "paper", "--out", tmp_path / "t.csv").code == 0
    made = pd.read_csv(tmp_path / "t.csv").query("metric == 'direction_accuracy'").set_index("method")
    whole = pd.read_csv(experiment / "table.csv").query("metric == 'direction_accuracy' and config == 'trade-direct'")
    figures = ["value", "low", "high", "sd"]
    pd.testing.assert_frame_equal(made[figures], whole[whole.control.isna()].set_index("method")[figures])
    best = made.value.drop("Ours").idxmax()
    assert (made.against["Ours"], made.gain["Ours"]) == (best, pytest.approx(made.value["Ours"] - made.value[best]))

    assert (
        'Did you mean "Ours"'
        in cli("report", *files, "--layout", "paper", "--against", "ours", "--out", tmp_path / "t.md").err
    )
    assert "--layout paper" in cli("report", *files, "--out", tmp_path / "t.pdf").err


def test_repeats_are_one_method_and_swapped_is_held_against_other_markets(experiment, simulated_tree, tmp_path):
    files = sorted(experiment.glob("trade-direct-*"))
    text = api.report(files, tmp_path / "t.md").read_text()
    cells = answers_in(experiment, simulated_tree)
    swapped, others = (cells["Ours", "trade-direct", control] for control in ("swapped", "other-markets"))
    change = mean_of_repeats("direction_accuracy", swapped) - mean_of_repeats("direction_accuracy", others)
    of_seeds = [
        stats.t.ppf(0.975, 2) * stats.sem([scores(rows)["direction_accuracy"] for rows in side])
        for side in (swapped, others)
    ]
    reach = np.linalg.norm([margin(change, swapped[0].wallet, [], 2 / len(change) ** 2), *of_seeds])
    low, high = change.mean() - reach, change.mean() + reach
    assert f"| Ours | direct | swapped | other-markets | {change.mean():+.3f} [{low:+.3f}, {high:+.3f}] |" in text
    assert "| Ours | direct | other-markets | no control |" in text and "Ours, " not in text

    copy = tmp_path / "copy.jsonl"
    answers = guesses(truth_of(simulated_tree, "trade-direct"), 0.9, "copy")
    write_run(copy, files[0], answers, source={"name": str(simulated_tree), "revision": None}, repeat=5, temperature=1)
    assert "| Ours, copy.jsonl | direct |" in (text := api.report([*files, copy], tmp_path / "t.md").read_text())
    assert f"| Ours, {files[0].name} | direct |" in text


def test_runs_on_other_rows_are_not_put_in_one_table(simulated_tree, tmp_path):
    for seed in (0, 1):
        api.run(
            "trade-direct", "baseline:majority", tmp_path / f"{seed}.jsonl", data=simulated_tree, limit=9, seed=seed
        )
    with pytest.raises(InputError, match="different rows"):
        api.report(sorted(tmp_path.iterdir()), tmp_path / "t.md", layout="paper")


def test_equal_repeats_of_a_baseline_gain_nothing_over_it(simulated_tree, tmp_path):
    files = [tmp_path / f"{repeat}.jsonl" for repeat in range(3)]
    for repeat, file in enumerate(files):
        api.run("trade-nohistory", "baseline:majority", file, data=simulated_tree, repeat=repeat, name="Same")
    api.run("trade-nohistory", "baseline:majority", once := tmp_path / "once.jsonl", data=simulated_tree)
    table = pd.read_csv(api.report([*files, once], tmp_path / "t.csv", layout="paper", against="baseline:majority"))
    assert table[table.method == "Same"].gain.tolist() == [0] * 5 and not (table.gain_low > 0).any()
