"""`prepare`, and what it may know."""

import dataclasses
import json
import pickle
import random
import runpy
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import behaviorbench as api
from tests import trees
from tests.chat_server import chat_server

EXAMPLES = Path(__file__).parents[2] / "examples"
RULES = ["trade", "belief rolling", "belief settled"]


def made_up(rule, draw, wallets, count):
    """Rows on a clock so coarse that many share a block, in each wallet's order."""
    rows = []
    for wallet in wallets:
        for began in sorted(draw.randrange(12) for _ in range(count)):
            ended = began if rule == "trade" else began + draw.choice([0, 0, 1, 5])
            market = f"m{draw.randrange(4)}"
            rows.append({"wallet": wallet, "market": market, "began": began, "ended": ended} | answer(rule, draw))
    rows.sort(key=lambda row: (row["wallet"], row["began"], row["ended"]))
    return [row | {"id": f"{row['wallet']}{at}", "test": at % count >= count - 3} for at, row in enumerate(rows)]


def answer(rule, draw):
    labels = ["increase", "decrease", "close"] if rule == "trade" else ["yes", "no"]
    return {"label": draw.choice(labels), "number": draw.random()}


def as_table(rule, rows, prefix):
    label, number = ("direction", "amount_usdc_est") if rule == "trade" else ("choice", "confidence")
    clock = (
        {"block_number": "began"} if rule == "trade" else {"stance_first_block": "began", "stance_last_block": "ended"}
    )
    columns = {"sample_id": "id", "wallet": "wallet", prefix + label: "label", prefix + number: "number", **clock}
    columns |= dict.fromkeys(["market_id", "question", "event_slug", "input_text", "outcome"], "market")
    return {name: [row[key] for row in rows] for name, key in columns.items()}


def written(folder, rule, own, others):
    task, _, history = rule.partition(" ")
    files = {f"dataset/{task.title()}/support_set/data.parquet": as_table(rule, others, "")}
    for interface in ("direct", "retrieval"):
        for split in ("train", "test"):
            rows = [row for row in own if row["test"] == (split == "test")]
            files[f"benchmark/{task.title()}/{interface}/{split}.parquet"] = as_table(rule, rows, "label_")
    record = {
        "format_version": 1,
        "generator": "behaviorbench 0.1.0",
        "origin": "rebuilt",
        "options": {"history": history},
    }
    return trees.put(folder, files | {"metadata/build.json": json.dumps(record)})


def known_to(tree, config, **options):
    seen = {}

    def look(example, known):
        parts = [known.past, *([known.support] if config.endswith("retrieval") else [])]
        seen[example.id] = [[dataclasses.astuple(row) for row in part] for part in parts]
        assert seen[example.id] == [[tuple(row.values()) for row in part.to_arrow().to_pylist()] for part in parts]
        return example

    list(api.examples(config, data=tree, prepare=look, **options))
    return seen


def is_earlier(rule, row, target, own):
    if rule == "belief rolling":
        return own.index(row) < own.index(target)
    return row["ended"] < target["began"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rule", RULES)
def test_nothing_known_depends_on_a_later_row(tmp_path, rule, seed):
    draw, task = random.Random(seed), rule.split()[0]
    own, others = made_up(rule, draw, "abc", 9), made_up(rule, draw, "wxyz", 8)
    draw.shuffle(others)
    whole = written(tmp_path / "whole", rule, own, others)
    before = known_to(whole, f"{task}-retrieval")
    for target in [row for row in own if row["test"]]:
        past = [row for row in own if row["wallet"] == target["wallet"] and is_earlier(rule, row, target, own)]
        support = sorted((row for row in others if row["ended"] < target["began"]), key=lambda row: row["ended"])
        assert [[(one[3], one[6], one[8]) for one in part] for part in before[target["id"]]] == [
            [(row["number"], row["wallet"], row["began"]) for row in past],
            [(row["number"], row["wallet"], row["ended"]) for row in support],
        ]

    def without_later(rows, kept):
        """Each of the rows that are not kept is deleted, or gets another answer."""
        left = [row for row in rows if row in kept or draw.random() < 0.6]
        return [row if row in kept and row is not target else row | answer(rule, draw) for row in left]

    other = written(tmp_path / "other", rule, without_later(own, [*past, target]), without_later(others, support))
    assert known_to(other, f"{task}-retrieval")[target["id"]] == before[target["id"]]
    control = draw.choice(["own", "last:2", "other-markets", "other-events"])
    first, second = (known_to(tree, f"{task}-direct", control=control)[target["id"]] for tree in (whole, other))
    assert first == second


@pytest.mark.parametrize("tree", ["simulated_tree", "old_tree"])
@pytest.mark.parametrize("task", ["belief", "trade"])
def test_the_builds_own_retrieval_can_be_made_from_what_is_known(request, tree, task):
    def again(example, known):
        rows = known.support.to_arrow()
        places = np.flatnonzero(np.array(rows["event"].to_pylist(), object) == example.event)[-5:]
        assert [known.support[place].time for place in places] == [row.time for row in example.retrieved]
        assert known.past[-30:] == example.history and list(reversed(known.past)) == list(known.past)[::-1]
        return example

    assert len(list(api.examples(f"{task}-retrieval", data=request.getfixturevalue(tree), limit=8, prepare=again))) > 2


def test_a_tree_in_the_published_shape_knows_the_same(simulated_tree, published_tree):
    ours, theirs = (known_to(tree, "belief-retrieval", limit=3) for tree in (simulated_tree, published_tree))
    assert ours == theirs and all(past and support for past, support in ours.values())

    def last_five(example, known):
        return dataclasses.replace(example, retrieved=known.support[-5:])

    example = next(api.examples("belief-retrieval", data=published_tree, prepare=last_five))
    assert example.messages[-1]["content"].count("- Another wallet") == 5


@pytest.mark.parametrize("control", ["none", "last:40", "other-markets", "swapped"])
def test_under_a_control_the_past_is_that_controls_history(simulated_tree, control):
    def look(example, known):
        assert known.past == example.history and example.answer is None
        assert control != "other-markets" or example.market_id not in {row.market_id for row in known.past}
        return example

    shown = list(api.examples("trade-direct", data=simulated_tree, limit=9, control=control, prepare=look, labels=True))
    assert all(example.answer for example in shown)


@pytest.mark.parametrize(
    ("tree", "config", "part", "words"),
    [
        ("simulated_tree", "belief-nohistory", "past", "no known.past"),
        ("simulated_tree", "belief-profile", "support", "belief-retrieval"),
        ("reworded_tree", "trade-direct", "past", "block_number"),
    ],
)
def test_what_may_not_be_known_is_refused_by_name(request, tree, config, part, words):
    with pytest.raises(api.BehaviorBenchError, match=words):
        next(api.examples(config, data=request.getfixturevalue(tree), prepare=lambda _, known: getattr(known, part)))


def test_a_changed_part_is_rendered_and_own_messages_are_kept(simulated_tree, reworded_tree):
    def text(config, prepare, tree=simulated_tree):
        return next(api.examples(config, data=tree, prepare=prepare)).messages[-1]["content"]

    def in_place(example, known):
        del example.history[:-1]
        return example

    def with_messages(example, known):
        return dataclasses.replace(example, history=[], messages=[{"role": "user", "content": "Mine."}])

    assert "\n2. Question" in text("belief-direct", None) and "\n2. Question" not in text("belief-direct", in_place)
    assert text("belief-direct", with_messages) == "Mine."
    stored = next(api.examples("belief-profile", data=simulated_tree))
    profiled = text("belief-profile", lambda example, _: dataclasses.replace(example, profile="Bold."))
    assert profiled == stored.messages[-1]["content"].replace(stored.profile, "Bold.")
    mine = text("trade-retrieval", lambda example, known: dataclasses.replace(example, retrieved=known.support[:7]))
    assert mine.count("- Another wallet") == 7 and "same event" not in mine
    assert "1. Question" in text("belief-direct", in_place, reworded_tree)
    with pytest.raises(api.BehaviorBenchError, match="block_number"):
        text("trade-direct", in_place, reworded_tree)


def test_a_record_of_ones_own_is_frozen_and_is_shown(simulated_tree):
    record = api.Record("Will it rain?", "rain", "no", 0.5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.time = 1

    def with_mine(example, known):
        return dataclasses.replace(example, history=[record])

    [message] = next(api.examples("belief-direct", data=simulated_tree, prepare=with_mine)).messages
    assert "1. Question: Will it rain? | Event: rain | Choice: no | Confidence: 0.50\n" in message["content"]


def test_a_retrieved_row_that_is_not_earlier_is_refused(simulated_tree):
    def leak(example, known):
        record = dataclasses.replace(known.support[-1], number=1)
        assert record.time < example.time and record.wallet and pickle.loads(pickle.dumps(record)) == record
        return dataclasses.replace(example, retrieved=[dataclasses.replace(record, time=example.time)])

    with pytest.raises(api.BehaviorBenchError, match="could give the answer away"):
        next(api.examples("trade-retrieval", data=simulated_tree, prepare=leak))


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda example, known: None, "did not return the example"),
        (lambda example, known: dataclasses.replace(example, history=[{"label": "yes"}]), "Record"),
        (lambda example, known: 1 / 0, "ZeroDivisionError"),
        (lambda example, known: sys.exit(), "SystemExit"),
    ],
)
def test_a_faulty_prepare_stops_the_run(simulated_tree, tmp_path, prepare, words):
    with pytest.raises(api.BehaviorBenchError, match=words):
        api.run("belief-direct", "baseline:last", tmp_path / "run.jsonl", data=simulated_tree, prepare=prepare)
    assert not list(tmp_path.iterdir())


def test_the_embedding_example_indexes_each_row_once(simulated_tree, monkeypatch):
    """A hash of the words stands in for the model."""

    def encode(texts, normalize_embeddings):
        vectors = np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=16) for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    model = SimpleNamespace(SentenceTransformer=lambda name: SimpleNamespace(encode=encode))
    monkeypatch.setitem(sys.modules, "sentence_transformers", model)
    program, sizes = runpy.run_path(str(EXAMPLES / "embedding_retriever.py")), []

    def retrieve(example, known):
        same = pa.compute.sum(pa.compute.equal(known.support.to_arrow()["question"], example.question)).as_py()
        prepared = program["retrieve"](example, known)
        assert [row.question for row in prepared.retrieved].count(example.question) == min(same, 5)
        sizes.append(len(known.support))
        return prepared

    assert all(
        len(one.retrieved) == 5 for one in api.examples("belief-retrieval", data=simulated_tree, prepare=retrieve)
    )
    assert sum(map(len, program["indexes"]["belief-retrieval"].places.values())) == max(sizes)


def test_the_written_profile_example_pays_for_each_profile_once(simulated_tree, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with chat_server(lambda request: "It likes rain." if request.model == "writer" else "yes") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("PROFILE_MODEL", "writer")
        command = ["run", "belief-profile", "--data", simulated_tree, "--model", "m", "--limit", 4, "--out", "a.jsonl"]
        assert [cli(*command, "--prepare", f"{EXAMPLES}/written_profile.py:profile").code for _ in "12"] == [0, 0]
    assert ["It likes rain." in request.text for request in server.requests if request.model == "m"] == [True] * 4
    assert len(server.requests) == 8
