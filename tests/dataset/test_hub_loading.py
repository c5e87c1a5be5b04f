"""`HubTree`, and `behaviorbench.load` from a repo id, against the stand-in Hub."""

import gzip
import hashlib
import io
import json
import random
import threading
from pathlib import Path

import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants

import behaviorbench
from behaviorkit.base.errors import HubError, InputError, LfsPointerError, UnknownNameError
from behaviorkit.catalog import open_dataset
from tests.hub_api import READER, SIGNATURE

REPO = "owner/name"
TRAIN, TEST = (f"benchmark/Belief/direct/{split}.parquet" for split in ("train", "test"))
BOTH_WAYS = pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])


def parquet(*ids, **options):
    file = io.BytesIO()
    pq.write_table(pa.table({"sample_id": ids}), file, **options)
    return file.getvalue()


def ids(split="test", **options):
    return [row["sample_id"] for row in behaviorbench.load("belief-direct", split, source=REPO, **options)]


@pytest.fixture
def repo(hub):
    other = "benchmark/Trade/direct/test.parquet"
    return hub.seed(REPO, files={TRAIN: parquet("a", "b"), TEST: parquet("c"), other: parquet("d"), "README.md": b"#"})


def test_a_hub_tree_answers_as_the_same_folder_does(hub, tmp_path):
    paths = [TRAIN, TEST, "README.md", ".hidden/x", "docs/.x", "docs/a b#1%.md", "docs/é/c.md", "docs2/d.md"]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    hub.seed(REPO, tmp_path)
    local, remote = open_dataset(tmp_path), open_dataset(REPO)

    assert remote.commit and remote.tree.entries == local.tree.entries
    for folder in ("", "docs", "benchmark/Belief", "absent"):
        assert remote.tree.paths(folder) == local.tree.paths(folder)
    assert [file.path for file in remote.declared("belief-direct").files] == [TRAIN, TEST]
    assert (remote.tree.exists("docs"), remote.tree.exists("absent"), remote.origin_of([])) == (
        False,
        False,
        "published",
    )
    assert hub.fetched() == set()
    for path, file in local.files.items():
        assert (remote.file(path).size, remote.file(path).sha256) == (file.size, file.sha256)


def test_a_hub_tree_stays_at_the_commit_that_it_opened(repo):
    tree, before = open_dataset(REPO), repo.files()[TEST]
    repo.change({TEST: parquet("later")})
    assert tree.file(TEST).sha256 == hashlib.sha256(before).hexdigest()


@BOTH_WAYS
def test_only_the_files_of_the_asked_split_are_requested(hub, repo, streaming):
    assert ids(streaming=streaming) == ["c"]
    assert hub.fetched() == {TEST}


def test_without_a_split_all_of_that_config_come(hub, repo):
    assert behaviorbench.load("belief-direct", source=REPO).num_rows == {"train": 2, "test": 1}
    assert hub.fetched() == {TRAIN, TEST}


def test_the_published_repo_is_the_default_source(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.seed("Salesforce/BehaviorBench", files={TEST: parquet("c")})
    assert behaviorbench.load("belief-direct", "test")["sample_id"] == ["c"]


def test_a_second_load_downloads_nothing(hub, repo):
    ids()
    hub.requests.clear()
    assert ids() == ["c"]
    assert [request.route for request in hub.requests] == ["info"]


def test_streaming_reads_part_of_a_large_file_and_keeps_none(hub, repo):
    draw = random.Random(0)
    rows = [draw.randbytes(1000).hex() for _ in range(20_000)]
    data = parquet(*rows, row_group_size=500, compression="none", use_dictionary=False)
    repo.change({TEST: data})
    assert next(iter(behaviorbench.load("belief-direct", "test", REPO, streaming=True)))["sample_id"] == rows[0]
    assert sum(request.sent for request in hub.requests) < len(data) / 2
    assert not list(Path(constants.HF_HUB_CACHE).rglob("*.parquet"))


@BOTH_WAYS
def test_revisions_give_their_own_rows_and_main_is_never_stale(repo, streaming):
    first = repo.tags["v1"] = repo.sha()
    assert ids(streaming=streaming) == ["c"]
    repo.branches["next/try"] = repo.change({TEST: parquet("tried")})
    repo.change({TEST: parquet("latest")})
    for revision, expected in {None: "latest", "v1": "c", first: "c", "next/try": "tried"}.items():
        assert ids(revision=revision, streaming=streaming) == [expected]
    with pytest.raises(HubError, match=r'no revision "v9"'):
        ids(revision="v9")


@BOTH_WAYS
def test_shards_and_json_lines_load(repo, streaming):
    shards = {TEST.replace("test", f"test-0000{index}-of-00002"): parquet(f"s{index}") for index in (1, 0)}
    lines = gzip.compress(b"".join(json.dumps({"sample_id": one}).encode() + b"\n" for one in ("007", "8")))
    repo.change({TEST: None, TRAIN: None, TRAIN.replace(".parquet", ".jsonl.gz"): lines, **shards})
    assert ids(streaming=streaming) == ["s0", "s1"]
    assert ids("train", streaming=streaming) == ["007", "8"]


@pytest.mark.parametrize("revision", [None, "v1", "commit"])
@pytest.mark.parametrize("how", ["offline mode", "drop", 429, 503, 504])
def test_a_split_loaded_once_loads_without_the_hub(hub, repo, how, revision):
    repo.tags["v1"] = repo.sha()
    revision = repo.sha() if revision == "commit" else revision
    ids(revision=revision)
    hub.offline() if how == "offline mode" else hub.fail("*", how)
    assert ids(revision=revision) == ["c"]
    with pytest.raises((InputError, HubError), match=r"(?i)offline"):
        ids("train", revision=revision)


def test_offline_a_config_is_not_passed_off_as_whole_when_splits_are_missing(hub, repo):
    ids()
    hub.offline()
    with pytest.raises((InputError, HubError), match=r"(?i)offline"):
        behaviorbench.load("belief-direct", source=REPO)


def test_a_look_at_a_newer_commit_does_not_lose_the_offline_copy(hub, repo):
    ids()
    repo.change({"README.md": b"# Edited"})
    with pytest.raises(UnknownNameError):
        ids("tset")
    hub.offline()
    assert ids() == ["c"]


@pytest.mark.skipif(not hasattr(huggingface_hub, "get_cached_repo_tree"), reason="this client saves no listing")
def test_offline_what_snapshot_download_fetched_last_is_found(hub, repo):
    ids()
    repo.change({TEST: parquet("d")})
    huggingface_hub.snapshot_download(REPO, repo_type="dataset", allow_patterns=[TEST])
    hub.offline()
    assert ids() == ["d"]
    with pytest.raises(HubError, match="has not been fetched"):
        ids("train")
    hub.offline(False)
    repo.change({TEST: parquet("e")})
    ids()
    hub.offline()
    assert ids() == ["e"]


@BOTH_WAYS
def test_a_gated_repo_says_to_ask_for_access(hub, repo, streaming):
    repo.gated = True
    hub.login(READER)
    with pytest.raises(HubError, match="Ask for access"):
        ids(streaming=streaming)


def test_offline_with_nothing_cached_says_so(hub, repo):
    hub.offline()
    with pytest.raises(HubError, match=r"cannot be reached.*HF_HUB_OFFLINE"):
        ids()


def test_a_missing_repo_is_named(hub):
    with pytest.raises(HubError, match="owner/name is neither a folder here nor a dataset"):
        ids()


@BOTH_WAYS
def test_a_private_repo_needs_a_token(hub, repo, streaming):
    repo.private = True
    with pytest.raises(HubError, match="hf auth login"):
        ids(streaming=streaming)
    hub.login()
    assert ids(streaming=streaming) == ["c"]


def test_unknown_names_list_what_the_repo_has(hub, repo):
    with pytest.raises(UnknownNameError, match=r'Did you mean "belief-direct".*trade-direct'):
        behaviorbench.load("belief-dirct", source=REPO)
    with pytest.raises(UnknownNameError, match="train, test"):
        ids("validation")
    assert hub.fetched() <= {"README.md"}


@BOTH_WAYS
def test_a_pointer_uploaded_in_place_of_data_is_named(repo, streaming):
    repo.change({TEST: b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"})
    with pytest.raises(LfsPointerError, match=TEST):
        ids(streaming=streaming)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("route", "how", "message"),
    [
        ("info", 429, "rate limit"),
        ("resolve", 429, "rate limit"),
        ("resolve", 503, "HTTP 503"),
        ("download", 500, "HTTP 500"),
        ("download", "drop", "cannot be reached"),
        ("download", "cut", "cannot be reached"),
    ],
)
def test_a_failing_hub_is_named_and_leaves_no_bad_cache(hub, repo, route, how, message, streaming):
    hub.fail(route, how)
    with pytest.raises(HubError, match=message) as raised:
        ids(streaming=streaming)
    assert SIGNATURE not in str(raised.value)
    hub.faults.clear()
    assert ids(streaming=streaming) == ["c"]


def test_a_download_spoilt_on_the_way_is_not_served_or_kept(hub, repo):
    rows = [f"row {number:04}" for number in range(500)]
    repo.change({TEST: parquet(*rows, compression="none", use_dictionary=False)})
    hub.fail("download", "corrupt")
    with pytest.raises(HubError, match=TEST):
        ids()
    hub.faults.clear()
    assert ids() == rows


def test_a_listing_that_never_comes_is_given_up(hub, repo, monkeypatch):
    monkeypatch.setattr("behaviorkit.dataset.hub.LISTING_SECONDS", 0.2)
    over = threading.Event()
    hub.fail("info", lambda request: over.wait(20) and "drop")
    try:
        with pytest.raises(HubError, match="took too long"):
            ids()
    finally:
        over.set()
