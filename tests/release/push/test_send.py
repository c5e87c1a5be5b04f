"""Whatever goes wrong, main is the earlier release or the new one, whole; and pushing again finishes the job."""

import base64
import logging

import certifi
import huggingface_hub
import pytest

from behaviorkit.base.errors import HubError, InputError
from behaviorkit.release.push import push
from tests.hub_api import READER, SIGNATURE, WRITER
from tests.hub_repo import sha256

TEST = "benchmark/numbers/test.parquet"
UNCHANGED = "This push has not changed the main branch"


def assert_released(handoff):
    assert handoff.states() == ["old", "new"]
    assert handoff.repo.tags == {"v1.0.0": handoff.repo.sha()}
    assert list(handoff.repo.branches) == ["main"]


def fails(handoff, match, **options):
    with pytest.raises(HubError, match=match) as raised:
        handoff.push(**options)
    assert SIGNATURE not in str(raised.value)
    assert WRITER not in str(raised.value)
    handoff.hub.faults.clear()


def test_a_push_commits_once_tags_and_verifies(handoff, hub):
    pushed = handoff.push()
    assert_released(handoff)
    assert (pushed["commit"], pushed["files"], pushed["configs"], pushed["record_sets"]) == (
        handoff.repo.sha(),
        5,
        1,
        1,
    )
    assert hub.fetched() == handoff.new.keys() - {".gitattributes"}
    by_url = [request for request in hub.requests if request.route == "resolve" and request.revision == "v1.0.0"]
    assert [(request.file, request.token) for request in by_url] == [(TEST, "")]


def test_a_second_push_writes_nothing_and_verifies_afresh(handoff, hub):
    handoff.push()
    hub.requests.clear()
    assert handoff.push()["record_sets"] == 1
    assert handoff.writes() == []
    assert any(request.revision == "v1.0.0" and request.file == TEST for request in hub.requests)
    handoff.repo.blobs[sha256(handoff.new[TEST])] = handoff.new[TEST][::-1]
    fails(handoff, f"{TEST} comes back from the Hub with other bytes")


@pytest.mark.parametrize(
    ("route", "how", "match", "message"),
    [
        ("info", 500, {}, "the Hub failed"),
        ("create_branch", 403, {}, "no write access"),
        ("preupload", 401, {}, "rejected the token"),
        ("lfs_batch", 429, {}, "rate limit"),
        ("upload", 503, {}, "the Hub failed"),
        ("upload", "drop", {}, "connection to the Hub was lost"),
        ("upload", "corrupt", {}, "refused a request .HTTP 400"),
        ("commit", 429, {}, "rate limit"),
        ("download", "corrupt", {}, "comes back from the Hub with other bytes"),
        ("download", "cut", {}, "connection to the Hub was lost"),
        ("commit", 401, {"revision": "main"}, "rejected the token"),
        ("commit", 403, {"revision": "main"}, "no write access"),
        ("commit", 429, {"revision": "main"}, "rate limit"),
    ],
)
def test_a_fault_before_the_commit_leaves_main_alone(handoff, hub, route, how, match, message):
    hub.fail(route, how, **match)
    fails(handoff, f"{message}.*{UNCHANGED}")
    assert (handoff.states(), handoff.repo.tags) == (["old"], {})
    handoff.push()
    assert_released(handoff)
    assert len(hub.uploaded()) == 3


@pytest.mark.parametrize(
    ("how", "message"),
    [(401, "rejected the token"), (403, "no write access"), (429, "rate limit"), ("drop", "was lost")],
)
def test_refusals_that_reach_the_xet_client_keep_their_own_messages(handoff, hub, monkeypatch, how, message):
    pytest.importorskip("hf_xet")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("SSL_CERT_FILE", certifi.where())  # it will not start without certificates
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "1ms")
    hub.fail("xet_token", how)
    fails(handoff, f"{message}.*{UNCHANGED}")
    assert handoff.states() == ["old"]


def test_passing_faults_are_ridden_out_and_no_signature_is_logged(handoff, hub, monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [logging.StreamHandler()])
    if huggingface_hub.__version__ >= "2":  # before that, the client gives up and the push must be run again
        hub.fail("upload", "drop", times=1, skip=1)
    faults = [
        hub.fail(route, how, times=1) for route, how in [("lfs_batch", 429), ("upload", 500), ("download", "corrupt")]
    ]
    handoff.push()
    assert_released(handoff)
    assert [fault.fired for fault in faults] == [1, 1, 1]
    logged = capsys.readouterr().err
    assert "/storage/" in logged
    assert SIGNATURE not in logged


@pytest.mark.parametrize("how", ["drop", 504])
def test_a_commit_whose_reply_is_lost_is_not_repeated(handoff, hub, how):
    hub.fail("commit", how, after=True, revision="main")
    handoff.push()
    assert_released(handoff)


@pytest.mark.parametrize("landed", [False, True])
def test_when_the_hub_vanishes_at_the_commit_the_outcome_is_called_unknown(handoff, hub, landed):
    def vanish(request):
        hub.fail("*", "drop")
        return "drop"

    hub.fail("commit", vanish, after=landed, revision="main")
    fails(handoff, "connection to the Hub was lost.*not known whether the commit arrived")
    assert handoff.states() == (["old", "new"] if landed else ["old"])
    handoff.push()
    assert_released(handoff)


@pytest.mark.parametrize(("route", "after"), [("create_tag", False), ("create_tag", True), ("delete_branch", False)])
def test_a_fault_after_the_commit_says_so_and_the_next_push_finishes(handoff, hub, route, after):
    hub.fail(route, "drop", after=after)
    fails(handoff, f"The release is on main .commit {'[0-9a-f]' * 40}")
    handoff.push()
    assert_released(handoff)


def test_a_resumed_push_does_not_offer_finished_batches_again(handoff, hub, monkeypatch):
    monkeypatch.setattr("behaviorkit.release.push._BATCH_FILES", 2)
    hub.fail("lfs_batch", "drop", skip=1)
    fails(handoff, UNCHANGED)
    (finished,) = hub.uploaded()
    hub.requests.clear()
    hub.fresh_caches()
    handoff.push()
    assert_released(handoff)
    assert not any(finished.encode() in request.body for request in hub.requests if request.route == "lfs_batch")


def test_files_left_by_a_stopped_push_of_other_rows_do_not_reach_main(handoff, hub):
    handoff.write("docs/dropped.md", "Gone in the next try.")
    hub.fail("commit", 403, revision="main")
    fails(handoff, UNCHANGED)
    (handoff.folder / "docs/dropped.md").unlink()
    handoff.stage(first=10)
    handoff.push()
    assert_released(handoff)


def test_bytes_spoilt_in_storage_never_reach_main(handoff, hub):
    handoff.repo.blobs[sha256(handoff.new[TEST])] = handoff.new[TEST][::-1]
    fails(handoff, f"{TEST} comes back.*storage.*{UNCHANGED}")
    assert handoff.states() == ["old"]


def test_a_small_file_spoilt_inside_the_last_commit_is_noticed_and_not_tagged(handoff, hub):
    def spoil(request):
        request.body = request.body.replace(base64.b64encode(handoff.new["README.md"]), b"c3BvaWx0")

    hub.fail("commit", spoil, revision="main")
    fails(handoff, "README.md on the Hub is not the file that was staged.*not verified or tagged")
    assert handoff.repo.tags == {}
    handoff.push()
    assert handoff.repo.files("v1.0.0") == handoff.new


@pytest.mark.parametrize(("path", "when"), [(TEST, "create_branch"), ("README.md", "download")])
def test_a_staged_file_that_changes_during_the_push_is_noticed(handoff, hub, path, when):
    hub.fail(when, lambda request: handoff.write(path, "Edited meanwhile."), times=1)
    fails(handoff, f"{path}.*{UNCHANGED}")
    assert handoff.states() == ["old"]


@pytest.mark.parametrize("when", ["before", "upload", "commit"])
def test_a_target_that_moved_is_noticed(handoff, hub, when):
    def intrude(request=None):
        handoff.repo.change({"NOTICE": b"From a colleague."})

    plan = handoff.plan()
    if when == "before":
        intrude()
    else:
        hub.fail(when, intrude, times=1, **({"revision": "main"} if when == "commit" else {}))
    with pytest.raises(HubError, match=f"changed the repo after the plan.*{UNCHANGED}"):
        push(plan)
    assert handoff.repo.files() == handoff.old | {"NOTICE": b"From a colleague."}
    assert when != "before" or handoff.writes() == []
    handoff.push()
    assert handoff.repo.files() == handoff.new | {"NOTICE": b"From a colleague."}


def test_a_tag_made_by_someone_else_meanwhile_is_noticed_and_not_moved(handoff, hub):
    old = handoff.repo.sha()
    hub.fail("create_tag", lambda request: handoff.repo.tags.update({"v1.0.0": old}))
    fails(handoff, "someone created the tag")
    assert handoff.repo.tags == {"v1.0.0": old}


def test_a_later_version_leaves_both_tags_and_the_earlier_cannot_go_over_it(handoff):
    first = handoff.push()["commit"]
    handoff.stage("v1.1.0", first=10)
    second = handoff.push(allow_new_data=True)["commit"]
    handoff.stage()
    with pytest.raises(InputError, match=r"1\.0\.0 is lower than 1\.1\.0"):
        handoff.push(allow_new_data=True)
    assert handoff.repo.tags == {"v1.0.0": first, "v1.1.0": second}
    assert handoff.repo.files() == handoff.repo.files("v1.1.0")


@pytest.mark.parametrize("create_pr", [False, True])
def test_the_targets_gitignore_drops_nothing(handoff, create_pr):
    handoff.repo.change({".gitignore": b"*.json\nbenchmark/\n"})
    pushed = handoff.push(create_pr=create_pr)
    assert handoff.repo.files(pushed["commit"]).items() >= handoff.new.items()


def test_a_card_that_the_hub_rejects_stops_the_push(handoff, hub):
    hub.api.card_errors.append('"license" must be one of the known licences')
    with pytest.raises(InputError, match='"license" must be one'):
        handoff.push()
    assert handoff.states() == ["old"]


def test_a_config_that_does_not_load_is_named_and_not_tagged(handoff):
    handoff.write(TEST, "not Parquet")
    fails(handoff, "the config numbers does not load.*not verified or tagged")
    assert handoff.repo.tags == {}


def test_a_record_set_that_does_not_read_is_named(handoff, hub):
    hub.fail("resolve", 404, revision="v1.0.0")
    fails(handoff, "the RecordSet test does not read.*Croissant is not verified")


def test_a_local_folder_named_like_the_repo_does_not_stand_in_for_the_hub(handoff, tmp_path, monkeypatch):
    (tmp_path / handoff.repo_id).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert handoff.push()["configs"] == 1


def test_a_failed_push_names_its_branch_and_the_next_release_removes_it(handoff, hub):
    hub.fail("commit", 400, revision="main")
    with pytest.raises(HubError, match=r"branch behaviorbench-upload-v1\.0\.0"):
        handoff.push()
    hub.faults.clear()
    handoff.repo.branches["a-colleagues"] = handoff.repo.sha()
    handoff.stage(tag="v1.0.1", first=5)
    handoff.push()
    assert set(handoff.repo.branches) == {"main", "a-colleagues"}


@pytest.mark.parametrize(("options", "private"), [({}, True), ({"private": True}, True), ({"public": True}, False)])
def test_a_missing_repo_is_created_as_private_unless_it_is_asked_to_be_public(handoff, hub, options, private):
    handoff.stage(repo_id="me/new")
    pushed = handoff.push(**options)
    assert (hub.repo("me/new").private, hub.repo("me/new").files("v1.0.0")) == (private, handoff.new)
    assert pushed["record_sets"] == (None if private else 1)


def test_a_repo_created_by_someone_else_after_the_plan_is_left_alone(handoff, hub):
    handoff.stage(repo_id="me/new")
    plan = handoff.plan(private=True)
    repo = hub.seed("me/new")
    with pytest.raises(HubError, match="the repo exists"):
        push(plan)
    assert len(repo.commits) == 1


def test_a_reader_proposes_once_and_a_writer_tags_after_the_merge(handoff, hub):
    hub.login(READER)
    hub.fail("commit", "drop", after=True)
    fails(handoff, UNCHANGED, create_pr=True)
    pushed = handoff.push(create_pr=True)
    assert (pushed["pull_request"], pushed["record_sets"]) == (f"{hub.url}/datasets/Owner/Numbers/discussions/1", None)
    assert (len(handoff.repo.pulls), handoff.states(), handoff.repo.tags) == (1, ["old"], {})

    handoff.repo.merge(1)
    hub.login()
    hub.requests.clear()
    assert handoff.push()["record_sets"] == 1
    assert handoff.writes() == ["create_tag"]
    assert_released(handoff)


def test_an_open_pull_request_with_other_files_is_not_taken_for_this_release(handoff):
    handoff.push(create_pr=True)
    handoff.stage(first=10)
    assert handoff.push(create_pr=True)["pull_request"].endswith("/2")
    assert handoff.repo.files("refs/pr/2") == handoff.new
