"""What a push plans, and what it refuses before it writes anything."""

import gzip
import json
import random

import pytest

from behaviorkit.base.errors import HubError, InputError
from behaviorkit.release import plan as planning
from behaviorkit.release.plan import require_access
from tests.hub_api import READER

TEST = "benchmark/numbers/test.parquet"


def refused(handoff, match, **options):
    with pytest.raises(InputError, match=match):
        handoff.push(**options)
    assert handoff.writes() == []


def built_as(handoff, origin):
    handoff.write(
        "metadata/build.json", json.dumps({"format_version": 1, "generator": "behaviorbench 0.1.0", "origin": origin})
    )


@pytest.mark.parametrize("hash_algorithm", ["sha1", "sha256"])
def test_the_plan_is_the_difference_for_any_target(handoff, hub, hash_algorithm):
    draw = random.Random(0)
    staged = {path: data for path, data in handoff.new.items() if path != ".gitattributes"}
    for _ in range(8):
        fate = {path: draw.choice(["same", "absent", "other"]) for path in sorted(staged)}
        there = {p: data if fate[p] == "same" else data[::-1] for p, data in staged.items() if fate[p] != "absent"}
        hub.seed(handoff.repo_id, files=there, hash_algorithm=hash_algorithm)
        plan = handoff.plan()
        assert list(plan.as_json("")["added"]) == [path for path in fate if fate[path] == "absent"]
        assert list(plan.as_json("")["changed"]) == [path for path in fate if fate[path] == "other"]
    assert handoff.writes() == []
    assert hub.fetched() <= {"croissant.json"}  # for the version that it states


def test_files_that_the_release_lacks_are_deleted_only_where_they_would_mislead(handoff):
    deleted = {
        "MANIFOLD/notes.txt",
        "deep/in/manifold/.keep",
        "benchmark/numbers/test-00000-of-00002.parquet",
        "core.jsonl.gz",
        "metadata/build.json",
        "docs/old.md",
        "TERMS.md",
        "numbers.py",
        ".huggingface.yaml",
        "dataset_infos.json",
    }
    kept = {".gitignore", "figures/a.png", "tools/numbers.py", "other.parquet", "manifold.md", "docs/.nojekyll"}
    kept |= {"docs/by-a-colleague.md", "dataset/diagram.png"}
    shipped = ["docs/old.md", "TERMS.md", "metadata/staged.json"]
    record = json.dumps({"format_version": 1, "generator": "behaviorbench", "files": shipped}).encode()
    handoff.repo.change(dict.fromkeys(deleted | kept, b"x") | {"metadata/staged.json": record})
    plan = handoff.plan(allow_new_data=True)
    assert set(plan.deleted) == deleted | {"dataset/Manifold/bets.parquet", "metadata/staged.json"}
    assert set(plan.as_json("")["kept"]) == kept | {".gitattributes"}
    handoff.push(allow_new_data=True)
    assert handoff.repo.files() == handoff.new | dict.fromkeys(kept, b"x")


@pytest.mark.parametrize("repo_id", ["Owner/Numbers", "owner/numbers", "OWNER/NUMBERS"])
def test_simulated_rows_never_go_to_the_official_repo(handoff, repo_id):
    handoff.stage(repo_id=repo_id)
    built_as(handoff, "simulated")
    refused(handoff, "simulated", allow_new_data=True)
    refused(handoff, "simulated", allow_new_data=True, create_pr=True)


@pytest.mark.parametrize("create_pr", [False, True])
def test_many_small_shards_fit_in_the_hubs_requests_or_nothing_is_sent(handoff, hub, monkeypatch, create_pr):
    """At a five-thousandth of the real sizes."""
    hub.api.most_commit_bytes //= 5000
    monkeypatch.setattr(planning, "MOST_INLINE_BYTES", planning.MOST_INLINE_BYTES // 5000)
    for number in range(20):
        handoff.write(f"shards/{number}.txt", f"{number:09}\n" * 1000)
    refused(handoff, "Gzip them", create_pr=create_pr)
    for number in range(13, 20):
        (handoff.folder / f"shards/{number}.txt").write_bytes(
            gzip.compress(random.Random(number).randbytes(10_000), mtime=0)
        )
    assert handoff.push(create_pr=create_pr)["files"] == 25


def test_more_files_than_a_commit_takes_are_refused(handoff, monkeypatch):
    monkeypatch.setattr(planning, "MOST_FILES", 4)
    refused(handoff, "takes 4 files in a commit")


def test_public_does_not_open_a_private_repo(handoff):
    handoff.repo.private = True
    refused(handoff, "--public only applies to a new repo", public=True)


def test_a_former_name_does_not_lead_to_the_official_repo(handoff, hub):
    hub.api.renamed["temporary/Numbers"] = "Owner/Numbers"
    handoff.stage(repo_id="temporary/Numbers")
    built_as(handoff, "simulated")
    refused(handoff, "renamed. Pass --repo Owner/Numbers")


def test_rebuilt_rows_need_the_flag_for_the_official_repo(handoff):
    built_as(handoff, "rebuilt")
    refused(handoff, "rebuilt.*--allow-new-data")
    assert handoff.plan(allow_new_data=True).refusals == []


@pytest.mark.parametrize("origin", ["simulated", "rebuilt"])
def test_any_rows_may_go_to_another_repo(handoff, origin):
    handoff.stage(repo_id="me/copy")
    built_as(handoff, origin)
    assert handoff.plan().refusals == []


@pytest.mark.parametrize("path", [TEST, "benchmark/numbers/test.jsonl.gz"], ids=["changed", "deleted"])
def test_altering_published_data_needs_the_flag(handoff, path):
    handoff.repo.change({path: b"published rows"})
    refused(handoff, f"{path}.*--allow-new-data")
    assert handoff.plan(allow_new_data=True).refusals == []


@pytest.mark.parametrize("kind", ["tags", "branches"])
def test_a_version_that_names_other_files_is_refused(handoff, kind):
    getattr(handoff.repo, kind)["v1.0.0"] = handoff.repo.sha()
    refused(handoff, "v1.0.0 already stands for other files.*release.yaml", allow_new_data=True)


def test_private_is_refused_for_a_repo_that_is_public(handoff):
    refused(handoff, "is public", private=True)


@pytest.mark.parametrize(
    ("token", "message"),
    [("", "No Hub token.*hf auth login"), ("hf_" + "x" * 34, "rejected the token"), (READER, "no write access")],
    ids=["none", "invalid", "reader"],
)
def test_each_lack_of_access_has_its_message(handoff, hub, token, message):
    hub.login(token)
    with pytest.raises(HubError, match=message) as raised:
        require_access(handoff.repo_id)
    assert "hf_" not in str(raised.value)


def test_a_reader_may_propose_and_a_writer_may_create(handoff, hub):
    assert require_access("Owner/New") == "maintainer"
    hub.login(READER)
    assert require_access(handoff.repo_id, write=False) == "visitor"


def test_offline_mode_is_named(handoff, hub):
    hub.offline()
    with pytest.raises(HubError, match="Unset HF_HUB_OFFLINE"):
        require_access(handoff.repo_id)
