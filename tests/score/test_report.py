import base64
import csv
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest

import behaviorbench as api
from tests.chat_server import chat_server
from tests.score.replies import scripted
from tests.trees import lines

MARKUP = '<script>alert("x")</script>{{ 7*7 }}&amp;\x01'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_text_stays_text(simulated_tree, tmp_path, cli):
    files = [tmp_path / name for name in ("direct.jsonl", "profile.jsonl", "last.jsonl")]
    with chat_server(lambda request: scripted(request) + MARKUP + "\ud800") as server:
        for interface, file in zip(("direct", "profile"), files, strict=False):
            api.run(f"belief-{interface}", MARKUP, file, data=simulated_tree, limit=30, base_url=server.url)
    api.run("belief-direct", "baseline:last", files[2], data=simulated_tree)
    assert cli("report", *files, "--out", tmp_path / "report.html").code == 0

    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags and MARKUP in page.text
    parts = ("Interfaces side by side", "By history length", "Confusion matrix", "Sample failures")
    assert all(part in page.text for part in (*parts, "baseline:majority", "baseline:frequency", "30 rows of test"))
    assert page.text.count("Leaderboard") == 2, "the sample and the whole split are ranked apart"
    figure = api.score("belief-profile", files[1])["metrics"]["choice_accuracy"]
    assert "{value:.3f} [{low:.3f}, {high:.3f}]".format(**figure) in page.text
    charts = [
        ElementTree.fromstring(base64.b64decode(url.removeprefix("data:image/svg+xml;base64,"))) for url in page.urls
    ]
    assert len(charts) == 13 and MARKUP[:-1] in "".join(charts[0].itertext())


def test_a_report_of_one_row_from_a_plain_file_and_a_slip_of_the_arguments(simulated_tree, tmp_path, cli):
    run, plain = tmp_path / "run.jsonl", tmp_path / "plain.jsonl"
    api.run("trade-nohistory", "baseline:majority", run, data=simulated_tree, limit=1)
    plain.write_text(json.dumps(json.loads(run.read_text().splitlines()[1])))
    text = Page(api.report([run, plain], tmp_path / "report.html")).text
    assert "1 rows of test" in text and "plain.jsonl" in text and "Model: not given" in text
    before = run.read_bytes()
    assert (cli("report", plain, "--out", run).code, run.read_bytes()) == (1, before)


@pytest.fixture
def controlled(simulated_tree, tmp_path):
    """The files of a function's run, its swapped control, a Trade baseline, and a plain file of Belief answers."""

    def habit(example):
        labels = [record.label for record in example.history]
        return {"confidence": 1, "probabilities": {one: 1 + labels.count(one) for one in example.outcomes}}

    files = [tmp_path / name for name in ("habit.jsonl", "swapped.jsonl", "trade.jsonl", "=50% _a&b|{c}$.jsonl")]
    api.run("belief-direct", habit, files[0], data=simulated_tree)
    api.run("belief-direct", habit, files[1], data=simulated_tree, control="swapped")
    api.run("trade-direct", "baseline:last", files[2], data=simulated_tree, control="none")
    examples = api.examples("belief-direct", data=simulated_tree, labels=True)
    files[3].write_bytes(lines(*({"sample_id": one.id, **one.answer} for one in examples)))
    return files


def test_tables_for_a_paper_have_every_figure_and_text_stays_text(controlled, tmp_path):
    texts = {kind: api.report(controlled, tmp_path / f"t.{kind}").read_text() for kind in ("md", "tex", "csv")}
    figure = api.score("belief-direct", controlled[1])["metrics"]["choice_log_loss"]
    assert "| {value:.3f} [{low:.3f}, {high:.3f}] |".format(**figure) in texts["md"]
    assert r"{value:.3f}\\[-2pt]{{\scriptsize [{low:.3f}, {high:.3f}]}}".format(**figure) in texts["tex"]
    gap = api.compare(controlled[1], controlled[0])["metrics"]["choice_accuracy"]
    assert "| swapped | no control | {value:+.3f} [{low:+.3f}, {high:+.3f}] |".format(**gap) in texts["md"]
    assert "| =50% &#95;a&b&#124;{c}&#36;.jsonl |  |" in texts["md"] and "keeps its holding" in texts["md"]
    assert r"=50\% \_a\&b\textbar{}\{c\}\$.jsonl &  &" in texts["tex"]

    captions = [line for line in texts["tex"].splitlines() if line.startswith(r"\caption")]
    assert captions and all(
        "not figures on the published data" in line and "boosted is missing" in line for line in captions
    )

    rows = list(csv.DictReader(texts["csv"].splitlines()))
    [row] = [row for row in rows if (row["control"], row["metric"]) == ("swapped", "choice_log_loss")]
    assert {key: float(row[key]) for key in figure} == figure
    assert {row["task"] for row in rows} == {"Belief", "Trade"}
    assert {"baseline:majority", "'=50% _a&b|{c}$.jsonl"} <= {row["model"] for row in rows}


@pytest.mark.usefixtures("without_charts")
def test_the_page_has_a_place_for_controls_and_calibration(controlled, tmp_path):
    text = Page(api.report(controlled, tmp_path / "report.html")).text
    assert [
        words
        for words in ("Controls", "Probabilities", "By stake", "By unbacked", "keeps its holding")
        if words not in text
    ] == []


def test_a_plain_files_interface_comes_from_a_column_or_its_name(simulated_tree, tmp_path):
    answers = [{"sample_id": one.id, "choice": "yes"} for one in api.examples("belief-direct", data=simulated_tree)]
    expected = {"Mine_No-History": "nohistory", "direct": "retrieval", "directions": "", "direct-vs-profile": ""}
    for name in expected:
        column = {"Interface": "Retrieval"} if name == "direct" else {}
        (tmp_path / f"{name}.jsonl").write_bytes(lines(*(one | column for one in answers)))
    out = api.report(sorted(tmp_path.iterdir()), tmp_path / "t.csv", config="belief-profile", data=simulated_tree)
    found = {row["model"]: row["interface"] for row in csv.DictReader(out.read_text().splitlines())}
    assert {name: found[f"{name}.jsonl"] for name in expected} == expected


def test_the_slice_by_consistency_has_the_paired_gain_over_habit(simulated_tree, tmp_path):
    parts = []
    for name in ("last", "frequency"):
        api.run("trade-direct", f"baseline:{name}", tmp_path / f"{name}.jsonl", data=simulated_tree)
        api.score("trade-direct", tmp_path / f"{name}.jsonl", rows=tmp_path / "rows.csv")
        parts.append(pd.read_csv(tmp_path / "rows.csv").groupby("consistency").correct.mean())
    gains = (parts[0] - parts[1]).reindex(["under 0.6", "0.6-0.9", "over 0.9"]).dropna()
    text = api.report([tmp_path / "last.jsonl"], tmp_path / "t.md").read_text().partition("under 0.6")[2]
    assert re.findall(r"\| (\S+) \[", text) == [f"{gain:+.3f}" for gain in gains] and gains.any()
