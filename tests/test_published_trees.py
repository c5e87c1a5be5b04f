"""The main job, on trees that agree with what is known of the published one and differ wherever nothing is.

`DRAWS=300 pytest tests/test_published_trees.py` draws more of them.
"""

import copy
import gzip
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import behaviorbench as api
from behaviorkit.base.errors import NotShownError
from tests import drawn, trees
from tests.chat_server import chat_server
from tests.faults import POINTER, TOKEN

ROOT = Path(__file__).parents[1]
CASE = ROOT / "tests/cases/published"
DRAWS = int(os.environ.get("DRAWS", 0))
RULES = {"direct": ["majority", "last", "frequency"], "profile": ["frequency"], "retrieval": ["crowd"]}


def seeds(usually):
    return pytest.mark.parametrize("seed", range(DRAWS or usually))


@pytest.fixture(scope="session")
def plain(once):
    return once("to-draw-from", lambda out: drawn.build(out, has_ties=False)) / "tree"


@pytest.fixture(scope="session")
def tied(once):
    return once("to-draw-from-tied", lambda out: drawn.build(out, has_ties=True)) / "tree"


def errors(tree):
    return {one["code"] for one in api.check(tree)["findings"] if one["severity"] == "error"}


@seeds(12)
def test_the_checks_pass_and_perfect_answers_score_1(tied, tmp_path, seed):
    theirs = drawn.draw(tied, seed)
    tree = theirs.write(tmp_path, seed)
    assert errors(tree) == set()
    for task, (label, number) in drawn.ANSWERS.items():
        rows = [row for row in trees.rows(tied, f"{task}-splits") if row["split"] == "test"]
        answers = [
            {"sample_id": theirs.ids[row["sample_id"]], label: row[f"label_{label}"], number: row[f"label_{number}"]}
            for row in rows
        ]
        metrics = api.score(f"{task}-{drawn.INTERFACES[seed % 3]}", answers, data=tree)["metrics"]
        assert metrics[f"{label}_accuracy"]["value"] == 1
        assert {figure["value"] for name, figure in metrics.items() if name.endswith("mae")} == {0}


@seeds(2)
def test_the_release_passes_and_every_cell_arrives_unchanged(tied, tmp_path, seed):
    theirs = drawn.draw(tied, 1000 + seed)
    tree, out = theirs.write(tmp_path / "tree", seed), tmp_path / "out"
    result = api.release(tree, out)
    assert result["origin"] == "published" and result["configs"].keys() >= theirs.messages.keys()

    loaded = {config: load_dataset(str(out), config) for config in result["configs"]}
    written = {}
    for path, about in json.loads((out / "metadata/manifest.json").read_text())["files"].items():
        is_twin = path.endswith(".gz") and path.replace(".jsonl.gz", ".parquet") in theirs.files
        if "config" in about and path in theirs.files and not is_twin:
            written.setdefault((about["config"], about["split"]), []).extend(theirs.files[path])
    assert sum(map(len, written.values())) == sum(len(rows) for splits in loaded.values() for rows in splits.values())
    for (config, split), rows in written.items():
        assert cells(loaded[config][split]) == cells(rows), (config, split)
    staged = set(trees.hashes(out).values())
    rewritten = {path for path, digest in trees.hashes(tree).items() if digest not in staged}
    assert rewritten <= {"README.md", "metadata/release.yaml"}


def cells(rows):
    """Rows in one order. A column that only another split has is null, so nulls are left out."""
    filled = ({name: value for name, value in row.items() if value is not None} for row in rows)
    return sorted(filled, key=lambda row: repr(sorted((name, value) for name, value in row.items() if name != "n")))


@seeds(3)
def test_a_chat_model_gets_each_rows_own_prompt(tied, tmp_path, seed):
    theirs = drawn.draw(tied, 2000 + seed)
    tree = theirs.write(tmp_path / "tree", seed)
    with chat_server(lambda request: json.dumps(request.body["messages"])) as server:
        for config, expected in theirs.messages.items():
            api.run(config, "echo", tmp_path / config, data=tree, base_url=server.url, limit=8)
            sent = saved(tmp_path / config)
            assert len(sent) == 8 and sent.items() <= expected.items()
            assert {example.id: example.messages for example in api.examples(config, data=tree)} == expected


def saved(run):
    return {row["sample_id"]: json.loads(row["response"]) for row in map(json.loads, run.read_text().splitlines()[1:])}


def baselines(tree, folder, boosted=()):
    """Each baseline's answers, or the reason why it stopped."""
    results = {}
    pairs = [(f"{task}-{name}", rule) for task in drawn.ANSWERS for name, rules in RULES.items() for rule in rules]
    for config, rule in [*pairs, *((config, "boosted") for config in boosted)]:
        try:
            api.run(config, f"baseline:{rule}", folder / "run.jsonl", data=tree)
            results[config, rule] = saved(folder / "run.jsonl")
        except NotShownError as error:
            results[config, rule] = str(error)
    return results


BOOSTED = ("belief-direct", "belief-profile", "belief-retrieval", "trade-direct")


@pytest.fixture(scope="session")
def answers_on_ours(plain, tmp_path_factory):
    return baselines(plain, tmp_path_factory.mktemp("ours"), BOOSTED)


@seeds(5)
def test_a_baseline_answers_as_on_the_built_tree_or_says_what_is_lacking(plain, answers_on_ours, tmp_path, seed):
    theirs = drawn.draw(plain, 3000 + seed)
    results = baselines(theirs.write(tmp_path / "tree", seed), tmp_path, BOOSTED)
    for run, answers in results.items():
        if isinstance(answers, str):
            assert " needs " in answers, run
        else:
            assert answers == {str(theirs.ids[id]): answer for id, answer in answers_on_ours[run].items()}, run

    due = {("belief-direct", rule) for rule in (*RULES["direct"], "boosted")} | {("trade-direct", "majority")}
    if theirs.has_trade_history:
        due |= {("trade-direct", "last"), ("trade-direct", "frequency")}
    if theirs.has_belief_support:
        due.add(("belief-retrieval", "crowd"))
    assert due <= {run for run, answers in results.items() if not isinstance(answers, str)}


@seeds(3)
def test_the_order_of_the_rows_changes_nothing(tied, tmp_path, seed):
    def all_that_is_known(example, known):
        example.note = repr([list(part[-9:]) for part in (known.past, known.support)])
        return example

    def shown(tree, config, **options):
        try:
            return repr(list(api.examples(config, data=tree, labels=True, **options)))
        except NotShownError as error:
            return str(error)

    theirs, results = drawn.draw(tied, 4000 + seed), []
    for order in (0, 1):
        tree = theirs.write(tmp_path / "tree", order)
        found = baselines(tree, tmp_path)
        for task in drawn.ANSWERS:
            found[task, "swapped"] = shown(tree, f"{task}-direct", control="swapped")
            found[task, "known"] = shown(tree, f"{task}-retrieval", prepare=all_that_is_known)
            answers = [{"sample_id": id, **answer} for id, answer in found[f"{task}-direct", "majority"].items()]
            score = api.score(f"{task}-direct", answers, data=tree)
            found[task, "score"] = [score[key] for key in ("metrics", "slices", "best_constant", "confusion")]
        results.append(found | api.audit(tree))
    assert results[0] == results[1]


def tables_in(theirs, folder):
    tables = [rows for path, rows in theirs.files.items() if path.startswith(folder) and "resolutions" not in path]
    return [rows for rows in tables if "rows" not in rows[0]]


def change_a_row(theirs, folder, **values):
    """Change the same row in each copy of it."""
    tables = tables_in(theirs, folder)
    first = dict(tables[-1][0])
    for rows in tables:
        if rows[0] == first:
            rows[0].update(values)


def break_the_order(theirs):
    row = tables_in(theirs, "benchmark/Belief/direct")[-1][0]
    change_a_row(theirs, "benchmark/Belief/direct", stance_first_block=type(row["stance_first_block"])(1))


def use_an_experiment_wallet(theirs):
    wallet = tables_in(theirs, "benchmark/Belief/direct")[0][0]["wallet"]
    for row in tables_in(theirs, "dataset/Belief/support_set")[0]:
        row["wallet"] = wallet


def give_another_direction(theirs):
    answer = {"direction": "hold", "amount_usdc_est": 1.0}
    is_text = isinstance(tables_in(theirs, "benchmark/Trade/direct")[0][0]["target"], str)
    change_a_row(theirs, "benchmark/Trade/direct", target=json.dumps(answer) if is_text else answer)


def add_a_manifold_row(theirs):
    for number, row in enumerate(tables_in(theirs, "dataset/Trade/source")[0]):
        row["platform"] = "polymarket" if number else "manifold"


BREACHES = {
    "confidence-formula": lambda theirs: change_a_row(theirs, "dataset/Belief/source", confidence=0.123),
    "splits-time-order": break_the_order,
    "support-wallet": use_an_experiment_wallet,
    "value-not-allowed": give_another_direction,
    "interfaces-differ": lambda theirs: tables_in(theirs, "benchmark/Trade/profile")[0].pop(),
    "manifold-rows": add_a_manifold_row,
    "secret-in-rows": lambda theirs: change_a_row(theirs, "benchmark/Belief/profile", input_text=TOKEN),
}


@seeds(4)
def test_the_gate_still_stops(tied, tmp_path, seed):
    theirs, chance = drawn.draw(tied, 5000 + seed), random.Random(seed)
    for breach in BREACHES.values():
        breach(theirs)
    tree = theirs.write(tmp_path / "tree", seed)
    pointer, broken = chance.sample(sorted(tree.glob("benchmark/*/retrieval/**/*.*")), 2)
    pointer.write_text(POINTER)
    broken.write_bytes(broken.read_bytes()[:-40])
    with pytest.raises(api.BehaviorBenchError) as stopped:
        api.release(tree, tmp_path / "out")
    found = {one["code"] for one in stopped.value.report["findings"] if one["severity"] == "error"}
    assert found >= {*BREACHES, "lfs-pointer", "gzip-broken" if broken.suffix == ".gz" else "parquet-broken"}
    assert "check-failed" not in found and not (tmp_path / "out").exists()


# One small tree, written without our code. Its Trade rows have a column `direction`, which is the trade before.


def test_the_script_stages_it_and_prints_no_librarys_warning(tmp_path):
    command = [
        sys.executable,
        ROOT / "scripts/prepare_salesforce_release.py",
        "--source",
        CASE,
        "--out",
        tmp_path / "out",
    ]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0 and "Warning" not in ran.stdout + ran.stderr, ran.stdout + ran.stderr
    expected = pq.read_table(CASE / "benchmark/Trade/direct/test.parquet").to_pylist()
    assert load_dataset(str(tmp_path / "out"), "trade-direct", split="test").to_list() == expected
    for tree in (CASE, tmp_path / "out"):
        result = api.score("trade-direct", CASE.with_name("predictions") / "perfect_trades.jsonl", data=tree)
        assert result["metrics"]["direction_accuracy"]["value"] == 1


def test_trades_get_their_clock_from_the_splits_and_their_labels_from_the_prompts():
    def look(example, known):
        assert known.past == example.history
        return example

    train = pq.read_table(CASE / "benchmark/Trade/direct/train.parquet").to_pylist()
    first = next(api.examples("trade-direct", data=CASE, prepare=look))
    assert [record.time for record in first.history] == [0, 100, 200, 300, 400]
    assert first.history[0].label == json.loads(train[0]["target"])["direction"]
    for control, rows in {"own": 5, "last:2": 2, "none": 0, "other-markets": 0, "swapped": 0}.items():
        assert len(next(api.examples("trade-direct", data=CASE, control=control)).history) == rows


def test_audit_names_what_is_lost_and_its_line_supplies_it(tmp_path, cli):
    tree = shutil.copytree(CASE, tmp_path / "tree")
    for path in tree.glob("dataset/Trade/splits/*"):
        pq.write_table(pq.read_table(path).rename_columns({"block_number": "height"}), path)
    uses = {(use["config"], use["name"]): use for use in api.audit(tree)["roles"]["trade"]}
    assert uses["trade-direct", "label_direction"]["column"] == "target.direction"
    assert "history" in uses["trade-direct", "block_number"]["lost"]
    assert uses["trade-support", "market_id"]["lost"] == "the records of known.support have no market_id"
    assert uses["trade-direct", "block_number"]["line"] in cli("audit", tree).out

    theirs = {("trade-direct", "block_number"): "height"}
    theirs |= {("trade-support", "direction"): "move", ("trade-support", "amount_usdc_est"): "usd"}
    lines = [uses[place]["line"].replace("COLUMN", column) for place, column in theirs.items()]
    trees.put(tree, {"metadata/dataset.yaml": "\n".join(lines)})
    seen = []
    next(api.examples("trade-retrieval", data=tree, prepare=lambda row, known: seen.append(known) or row))
    assert (len(seen[0].past), len(seen[0].support), seen[0].support[0].number) == (5, 5, 11)
    assert errors(tree) == set()


@pytest.mark.parametrize("emptied", ["validation", "train", "test", ""])
def test_a_split_without_rows_is_like_one_that_is_not_there(tmp_path, cli, emptied):
    tree = shutil.copytree(CASE, tmp_path / "tree")
    for path in tree.glob(f"*/Trade/*/{emptied}*.parquet"):
        pq.write_table(pq.read_table(path).slice(0, 0), path)
    ran = cli("run", "trade-direct", "--data", tree, "--model", "baseline:last", "--out", tmp_path / "run.jsonl")
    assert (
        ran.code == 1 and ("has no rows" if emptied == "test" else f"needs the {emptied or 'train'} split") in ran.err
    )
    assert ("trade" in api.audit(tree)["tasks"]) == (emptied == "validation")


def swallowing(example):
    try:
        return {"choice": "yes" if "bold" in example.profile else "no"}
    except Exception:
        return {"choice": "no"}


@pytest.mark.usefixtures("without_charts")
@pytest.mark.filterwarnings("ignore:.*(has no score|lists no outcomes)")
def test_a_method_that_reads_a_part_that_is_not_there_gets_no_score(tmp_path):
    (tmp_path / "prompt.j2").write_text("{{ profile }} {{ retrieved | length }}")
    methods = [
        api.Method(lambda example: {"choice": "yes" if example.profile or example.retrieved else "no"}, name="asks"),
        api.Method(lambda example: f"{example.profile}{example.retrieved}", name="quotes"),
        api.Method(lambda example: "no", template=tmp_path / "prompt.j2", name="template"),
        api.Method(swallowing, name="swallows"),
        api.Method(lambda example: {"choice": "no", "seen": repr(copy.deepcopy(example))}, name="copies"),
    ]
    result = api.evaluate(methods, tmp_path / "runs", CASE, ["belief-profile"])
    assert {row["method"] for row in result["table"]} == {"copies", "baseline:majority"}
    assert result["failed"] == 0 and all("profile" in gap["reason"] for gap in result["gaps"])
    with pytest.raises(NotShownError, match="retrieved"):
        api.run("belief-retrieval", methods[0], tmp_path / "run.jsonl", data=CASE)
    assert next(api.examples("belief-direct", data=CASE)).profile is None


def test_nohistory_loads_with_the_prompts_that_a_run_sends():
    loaded = api.load("belief-nohistory", source=CASE)
    with gzip.open(CASE / "benchmark/Belief/direct/test.jsonl.gz") as lines:
        labels = [json.loads(line)["label_choice"] for line in lines]
    sent = [example.messages[-1]["content"] for example in api.examples("belief-nohistory", data=CASE)]
    assert list(loaded) == list(drawn.SPLITS)
    assert (list(loaded["test"]["input_text"]), list(loaded["test"]["label_choice"])) == (sent, labels)
    assert list(api.load("belief-nohistory", "test", CASE, streaming=True)) == loaded["test"].to_list()
