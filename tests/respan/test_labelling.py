import json
import random

import pyarrow.parquet as pq
import pytest
from sklearn.metrics import cohen_kappa_score

from behaviorkit.dataset.card import Card
from behaviorkit.respan.behaviors import Behavior
from behaviorkit.respan.schema import LABELS
from behaviorkit.respan.voting import Pair, agreement
from tests.chat_server import Fail, Say, chat_server
from tests.respan.samples import BEHAVIORS, TEACHERS, exchange, read_lines, verdict, write_lines

VOTES = {
    "agree": ("present", "present", "absent"),
    "tie": ("present", "absent", "absent"),
    "split": ("present", "absent", "not_observable"),
    "mumble": ("hmm", "present", "present"),
    "silence": ("hmm", "hmm", "present"),
}


def scripted(request):
    case = next(case for case in VOTES if f'"{case}"' in request.text)
    vote = VOTES[case][["alpha-1", "beta-1", "gamma-1"].index(request.model)]
    return verdict(vote) if vote in LABELS else vote


@pytest.fixture
def server():
    with chat_server(scripted) as server:
        yield server


@pytest.fixture
def label(cli, tmp_path, server):
    facts = {"agree": {"latency_ms": 2000}, "tie": {"latency_ms": 10, "language": "es"}}
    log = write_lines(tmp_path / "log.jsonl", [exchange(case, "ok " * 300, **facts.get(case, {})) for case in VOTES])
    assert cli("respan", "import", log, "--out", tmp_path / "traces.jsonl", "--license", "MIT").code == 0

    def run(*flags, behaviors=BEHAVIORS, models=TEACHERS, url=server.url):
        files = (tmp_path / "traces.jsonl", "--behaviors", write_lines(tmp_path / "behaviors.jsonl", behaviors))
        return cli("respan", "label", *files, "--out", tmp_path / "tree", *models, "--base-url", url, *flags)

    return run


def cells(tree):
    rows = [row for path in tree.glob("*.parquet") for row in pq.read_table(path).to_pylist()]
    return {(row["input"][0]["content"], row["def_id"]): row for row in rows}


def test_the_majority_decides_and_each_row_says_how(label, server, tmp_path):
    ran = label()
    assert ran.code == 0 and "13 model-labelled rows" in ran.out
    assert "alpha-1 gave no label for 2 pairs (unreadable)" in ran.err
    rows = cells(tmp_path / "tree")
    assert {
        case: (r["label"], r["label_method"], r["label_votes"]) for (case, id), r in rows.items() if id == "sorry"
    } == {
        "agree": ("present", "teachers_agreed", ["present", "present"]),
        "tie": ("absent", "tie_broken", ["present", "absent", "absent"]),
        "mumble": ("present", "tie_broken", ["unreadable", "present", "present"]),
    }
    assert [rows[case, "slow"]["label"] for case in ("agree", "tie", "split")] == [
        "present",
        "absent",
        "not_observable",
    ]
    assert [rows["tie", "spanish"][key] for key in ("label", "label_method", "suite", "behavior_type")] == [
        *("present", "by_construction", "multilingual", "language")
    ]
    assert [request.model for request in server.requests] == ["alpha-1"] * 5 + ["beta-1"] * 5 + ["gamma-1"] * 4

    record = json.loads((tmp_path / "tree/metadata/build.json").read_text())
    assert (record["format_version"], record["origin"], record["dropped"]) == (1, "rebuilt", {"no_majority": 2})
    report = json.loads((tmp_path / "tree/metadata/agreement.json").read_text())
    assert (report["both_answered"], report["agreement"]) == (3, pytest.approx(1 / 3))
    readme = (tmp_path / "tree/README.md").read_text()
    assert "model-labelled" in readme and "not the published benchmark" in readme
    assert Card(readme).keys["language"] == ["en", "es"]


def test_a_stopped_run_resumes_and_a_finished_one_pays_only_for_what_is_new(label, server, tmp_path):
    server.script = lambda request: Fail(401)
    assert label().code == 1 and not list(tmp_path.glob(".*"))
    server.script = lambda request: Fail(401) if request.model == "gamma-1" else scripted(request)
    assert label().code == 1 and not (tmp_path / "tree").exists()
    server.script, server.requests = scripted, []
    assert label().code == 0
    assert [request.model for request in server.requests] == ["gamma-1"] * 4

    server.requests = []
    assert label(behaviors=[*BEHAVIORS, {"definition": "It rhymes."}]).code == 0
    assert len(server.requests) == 14 and all("It rhymes." in request.text for request in server.requests)


def test_a_failed_request_is_reported_and_asked_again(label, server, tmp_path):
    server.script = lambda request: Fail(400) if request.model == "gamma-1" else scripted(request)
    assert "Run the same command to ask again" in label().err
    assert ("tie", "sorry") not in cells(tmp_path / "tree")
    server.script = scripted
    assert label().code == 0 and ("tie", "sorry") in cells(tmp_path / "tree")


def test_no_majority_anywhere_writes_nothing(label, server, tmp_path):
    server.script = lambda request: Say(None, "length")
    ran = label(behaviors=BEHAVIORS[:1])
    assert ran.code == 1 and "Raise --max-tokens" in ran.err and not (tmp_path / "tree").exists()


def test_labelling_again_replaces_the_rows_and_keeps_edits(label, cli, tmp_path):
    tree = tmp_path / "tree"
    label()
    with (tree / "README.md").open("a") as readme:
        readme.write("\nMy own words.\n")
    write_lines(tmp_path / "traces.jsonl", read_lines(tmp_path / "traces.jsonl")[:1])
    assert label("--max-chars", 500).code == 0
    assert not (tree / "multilingual.parquet").exists()
    assert {id: row["label_shortened"] for (_, id), row in cells(tree).items()} == {
        "sorry": True,
        "slow": False,
        "spanish": False,
    }
    readme = (tree / "README.md").read_text()
    assert "My own words." in readme and Card(readme).keys["language"] == ["en"]
    assert cli("check", tree).code == 0


def test_rules_alone_need_no_model(label, server, tmp_path):
    ran = label("--limit", 2, behaviors=BEHAVIORS[1:], models=())
    assert ran.code == 0 and len(cells(tmp_path / "tree")) == 4 and not server.requests
    assert "model-labelled" not in ran.out + (tmp_path / "tree/croissant.json").read_text().lower()


def test_each_model_can_have_its_own_server_and_key(label, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER_KEY", "the-other-key")
    with chat_server(scripted) as other:
        keys = [f"--api-key-env={name}" for name in ("UNSET_KEY", "OTHER_KEY", "UNSET_KEY")]
        assert label("--base-url", other.url, "--base-url", server.url, *keys).code == 0
    assert {(one.model, one.headers["authorization"]) for one in other.requests} == {("beta-1", "Bearer the-other-key")}
    assert not any("the-other-key" in str(request.headers) for request in server.requests)
    assert not any(b"the-other-key" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_model_of_the_same_name_on_another_server_is_asked_itself(label, server, tmp_path):
    assert label().code == 0
    server.requests = []
    with chat_server(lambda request: verdict("absent")) as other:
        assert label(url=other.url.replace("//", "//me:the-password@")).code == 0
    assert len(other.requests) == 10
    assert {row["label"] for (_, id), row in cells(tmp_path / "tree").items() if id == "sorry"} == {"absent"}
    for path in (tmp_path / "tree").rglob("*"):
        written = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
        assert b"the-password" not in written and other.url.partition("//")[2].encode() not in written

    assert label().code == 0 and not server.requests
    assert cells(tmp_path / "tree")["agree", "sorry"]["label"] == "present"


def test_replies_that_name_no_server_are_reused_and_new_ones_stay_with_their_own(label, server, tmp_path):
    assert label().code == 0
    for log in list((tmp_path / "tree/replies").iterdir()):
        log.rename(log.with_stem(log.stem.rpartition("-")[0]))
    assert (tmp_path / "tree/replies/alpha-1-fcd70f4f.jsonl").exists(), "the name that earlier releases gave it"
    more = [*BEHAVIORS, {"definition": "It rhymes."}]
    server.requests = []
    with chat_server(scripted) as other:
        assert label(behaviors=more).code == label(behaviors=more, url=other.url).code == 0
    for requests in (server.requests, other.requests):
        assert len(requests) == 14 and all("It rhymes." in request.text for request in requests)


def test_three_different_models_are_needed(label):
    assert label(models=TEACHERS[:4]).code == 2
    assert label(models=()).code == 1
    assert "three different models" in label(models=(*TEACHERS[:5], "alpha-1")).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format 2 is not one"),
        ({"format_version": None}, "not a trace"),
        ({"source_license": " "}, "no source_license"),
        ({"source": "other"}, "a different trace has the task_id"),
    ],
)
def test_an_edited_file_of_traces_is_checked_before_any_request(label, server, tmp_path, change, message):
    first = read_lines(tmp_path / "traces.jsonl")[0]
    write_lines(tmp_path / "traces.jsonl", [first, first | change])
    ran = label()
    assert ran.code == 1 and "line 2" in ran.err and message in ran.err and not server.requests


@pytest.mark.parametrize("seed", range(3))
def test_kappa_equals_scikit_learns(seed):
    rng = random.Random(seed)
    firsts = rng.choices(LABELS, (2, 7, 1), k=200)
    seconds = [one if rng.random() < 0.7 else rng.choice(LABELS) for one in firsts]
    pairs = [Pair({}, Behavior("", "", "", None), list(votes)) for votes in zip(firsts, seconds, strict=True)]
    assert agreement(pairs)["kappa"] == pytest.approx(cohen_kappa_score(firsts, seconds))
