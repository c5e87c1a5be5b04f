import base64
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import behaviorbench as api
from tests.chat_server import chat_server
from tests.evaluate.replies import scripted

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
    parts = ("Interfaces side by side", "vs direct", "By history length", "Confusion matrix", "Sample failures")
    assert all(part in page.text for part in (*parts, "baseline:majority", "baseline:frequency", "30 rows of test"))
    assert page.text.count("Leaderboard") == 2, "the sample and the whole split are ranked apart"
    figure = api.score("belief-profile", files[1])["metrics"]["choice_accuracy"]
    assert "{value:.3f} {low:.3f} to {high:.3f}".format(**figure) in page.text
    charts = [
        ElementTree.fromstring(base64.b64decode(url.removeprefix("data:image/svg+xml;base64,"))) for url in page.urls
    ]
    assert len(charts) == 6 and MARKUP[:-1] in "".join(charts[0].itertext())


def test_a_report_of_one_row_from_a_plain_file_and_a_slip_of_the_arguments(simulated_tree, tmp_path, cli):
    run, plain = tmp_path / "run.jsonl", tmp_path / "plain.jsonl"
    api.run("trade-nohistory", "baseline:majority", run, data=simulated_tree, limit=1)
    plain.write_text(json.dumps(json.loads(run.read_text().splitlines()[1])))
    text = Page(api.report([run, plain], tmp_path / "report.html")).text
    assert "no interval" in text and "plain.jsonl" in text and "Model: not given" in text
    before = run.read_bytes()
    assert (cli("report", plain, "--out", run).code, run.read_bytes()) == (1, before)
