"""Carry out a plan, so that the main branch changes in one commit or not at all.

Files first go to a branch of their own, in batches, and are read back from it. That branch is all that a stopped
push needs to resume, from any machine. One commit on main, tied to the planned parent, then takes them all.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationCopy,
    CommitOperationDelete,
    HfApi,
    hf_hub_download,
)

from behaviorkit.base import output
from behaviorkit.base.errors import HubError, InputError, first_cause, warn
from behaviorkit.base.results import PushResult
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.dataset.hub import Snapshot, snapshot, status
from behaviorkit.files import opening
from behaviorkit.release import readback
from behaviorkit.release.hub_failures import Mismatch, explained, is_unanswered
from behaviorkit.release.plan import Plan, tag_taken

_BATCH_BYTES = 500_000_000
_BATCH_FILES = 50
_DRAFT = "behaviorbench-upload-"
_MOVED = "someone changed the repo after the plan was made. Run the same command again to see a new plan."
_UNKNOWN = "It is not known whether the commit arrived: main is the earlier release or this one, whole."

Operation = CommitOperationAdd | CommitOperationCopy | CommitOperationDelete


def push(plan: Plan, progress: Progress = silent) -> PushResult:
    """Send, tag and verify. Every step is safe to repeat, so the mend for any failure is to plan and push again."""
    if plan.refusals:
        raise InputError("\n".join(plan.refusals))
    with explained(plan.repo_id):
        main = _unmoved(plan)
    if plan.commits and plan.options.create_pr:
        return _propose(plan, main, progress)

    with _naming_the_draft(plan):
        if plan.commits:
            with explained(plan.repo_id):
                draft = _upload_draft(plan, main, progress)
                _verify_files(plan, draft, plan.sent, progress)
                operations = _from_draft(plan, draft)
            main = _commit_to_main(plan, main, operations)

        holds = f"The release is on main (commit {main.commit}), but"
        with explained(plan.repo_id, f"{holds} is not verified{'' if plan.is_tagged else ' or tagged'}."):
            configs = _verify_release(plan, main, progress, read_back=plan.sent)
            if not plan.is_tagged:
                _tag(plan, main)
            _remove_drafts(plan)
    with explained(plan.repo_id, f"{holds} its Croissant is not verified."):
        record_sets = None if main.private or main.gated else _verify_record_sets(plan, progress)
    return PushResult(
        commit=main.commit, pull_request=None, files=len(plan.files), configs=configs, record_sets=record_sets
    )


def finishing_command(repo_id: str) -> str:
    """What tags and verifies a merged pull request. It needs nothing from the author's machine."""
    return f"behaviorbench release --source {repo_id} --repo {repo_id} --push"


def _title(plan: Plan) -> str:
    return f"Release {plan.tag}"


def _unmoved(plan: Plan) -> Snapshot:
    """The main branch, which must be as planned: the question to the user may have stood for long."""
    repo_id = plan.repo_id
    if plan.target is None:
        try:
            HfApi().create_repo(repo_id, repo_type="dataset", private=not plan.options.public)
        except Exception as error:
            if status(error) == 409:
                raise Mismatch(
                    "the repo exists, although the plan did not find it: it is new, or hidden from this token. "
                    "Check the token, then run the same command again."
                ) from None
            raise
        return snapshot(repo_id)
    main = snapshot(repo_id)
    if (main.commit, main.private) != (plan.target.commit, plan.target.private):
        raise Mismatch(_MOVED)
    return main


def _uploaded(
    plan: Plan, paths: Sequence[str], revision: str, progress: Progress
) -> Iterator[list[CommitOperationAdd]]:
    """Upload these files in batches, and yield the operations that would commit each batch."""
    batch: list[CommitOperationAdd] = []
    for done, path in enumerate(paths, 1):
        batch.append(CommitOperationAdd(path, plan.files[path].local))
        size = sum(addition.upload_info.size for addition in batch)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_FILES or done == len(paths):
            progress("Uploading", done - len(batch), len(paths))
            _preupload(plan, batch, revision)
            yield batch
            batch = []
    progress("Uploading", len(paths), len(paths))


def _preupload(plan: Plan, additions: list[CommitOperationAdd], revision: str) -> None:
    # Without a .gitignore of our own, the Hub applies the repo's, and the client silently drops what it matches.
    HfApi().preupload_lfs_files(
        plan.repo_id,
        additions,
        repo_type="dataset",
        revision=revision,
        create_pr=plan.options.create_pr,
        free_memory=False,
        gitignore_content="# ignore nothing\n",
    )
    for addition in additions:
        if addition._should_ignore:
            path = addition.path_in_repo
            raise Mismatch(f"the repo's .gitignore would drop {path} from the commit. Remove the rule there.")


def _upload_draft(plan: Plan, main: Snapshot, progress: Progress) -> Snapshot:
    repo_id = plan.repo_id
    branch = _DRAFT + plan.tag
    HfApi().create_branch(repo_id, repo_type="dataset", branch=branch, revision=main.commit, exist_ok=True)
    missing = plan.differing(snapshot(repo_id, branch), plan.sent)
    for batch in _uploaded(plan, missing, branch, progress):
        message = f"Upload files for {plan.tag}"
        HfApi().create_commit(repo_id, batch, commit_message=message, repo_type="dataset", revision=branch)
    return snapshot(repo_id, branch)


def _from_draft(plan: Plan, draft: Snapshot) -> list[Operation]:
    """The operations that bring the upload branch to main.

    Large files are named by hash, and not sent again. Small ones always travel inside a commit.
    """
    large = [path for path in plan.sent if draft.files[path].sha256]
    small = [CommitOperationAdd(path, _unchanged(plan, path)) for path in plan.sent if path not in large]
    _preupload(plan, small, "main")
    copies = [CommitOperationCopy(path, path, src_revision=draft.commit) for path in large]
    return [*map(CommitOperationDelete, plan.deleted), *small, *copies]


def _unchanged(plan: Plan, path: str) -> bytes:
    data = plan.files[path].local.read_bytes()
    if hashlib.sha256(data).hexdigest() != plan.hashes[path]:
        raise Mismatch(f"{plan.files[path].local} changed during the push. Run the same command again.")
    return data


def _commit_to_main(plan: Plan, main: Snapshot, operations: list[Operation]) -> Snapshot:
    repo_id = plan.repo_id
    with explained(repo_id):
        try:
            commit = HfApi().create_commit(
                repo_id, operations, commit_message=_title(plan), repo_type="dataset", parent_commit=main.commit
            )
        except Exception as error:
            if status(error) in (409, 412):
                raise Mismatch(_MOVED) from None
            if not is_unanswered(error):
                raise
            # The commit may have landed and only its reply been lost, or the Hub may still be working on it.
            with explained(repo_id, _UNKNOWN):
                if plan.is_at(now := snapshot(repo_id)):
                    return now
                raise
    with explained(repo_id, f"The release is on main (commit {commit.oid}), but is not verified."):
        return snapshot(repo_id, commit.oid)


def _tag(plan: Plan, main: Snapshot) -> None:
    HfApi().create_tag(plan.repo_id, repo_type="dataset", tag=plan.tag, revision=main.commit, exist_ok=True)
    if not plan.is_at(snapshot(plan.repo_id, plan.tag)):
        raise Mismatch(f"someone created the tag during the push. {tag_taken(plan.tag)}")


def _remove_drafts(plan: Plan) -> None:
    """Remove this push's upload branch, and those of pushes that were given up."""
    for branch in HfApi().list_repo_refs(plan.repo_id, repo_type="dataset").branches:
        if branch.name.startswith(_DRAFT):
            HfApi().delete_branch(plan.repo_id, repo_type="dataset", branch=branch.name)


@contextmanager
def _naming_the_draft(plan: Plan) -> Iterator[None]:
    left = (
        f"Whoever can read the repo can read what was sent to the branch {_DRAFT}{plan.tag}. "
        "If you give this push up, delete that branch."
    )
    try:
        yield
    except HubError as error:
        if plan.commits:
            raise HubError(f"{error} {left}") from None
        raise
    except KeyboardInterrupt:
        warn(f"The push was stopped. {left}")
        raise


def _propose(plan: Plan, main: Snapshot, progress: Progress) -> PushResult:
    """A pull request of one commit, so that no part of a release can be merged. Its author needs no branch."""
    with explained(plan.repo_id):
        url, head = _open_request(plan) or _new_request(plan, main, progress)
    with explained(plan.repo_id, f"Do not merge {url} yet: it is not verified."):
        configs = _verify_release(plan, head, progress)
    return PushResult(commit=head.commit, pull_request=url, files=len(plan.files), configs=configs, record_sets=None)


def _open_request(plan: Plan) -> tuple[str, Snapshot] | None:
    """An open pull request that already holds this release, such as that of a push whose last reply was lost."""
    requests = HfApi().get_repo_discussions(
        plan.repo_id, repo_type="dataset", discussion_type="pull_request", discussion_status="open"
    )
    for request in requests:
        if request.title == _title(plan) and plan.is_at(head := snapshot(plan.repo_id, f"refs/pr/{request.num}")):
            return request.url, head
    return None


def _new_request(plan: Plan, main: Snapshot, progress: Progress) -> tuple[str, Snapshot]:
    operations: list[Operation] = list(map(CommitOperationDelete, plan.deleted))
    for batch in _uploaded(plan, plan.sent, "main", progress):
        operations += batch
    commit = HfApi().create_commit(
        plan.repo_id,
        operations,
        commit_message=_title(plan),
        commit_description=f"After merging, tag and verify it: `{finishing_command(plan.repo_id)}`",
        repo_type="dataset",
        create_pr=True,
        parent_commit=main.commit,
    )
    return str(commit.pr_url), snapshot(plan.repo_id, commit.oid)


def _verify_release(plan: Plan, remote: Snapshot, progress: Progress, read_back: Iterable[str] = ()) -> int:
    """Verify that the repo has every file of the release and none that it must not, and count its configs.

    The first row of each file of each config is streamed. The hashes vouch for the other rows.
    """
    for path in plan.unwanted(remote):
        raise Mismatch(f"{path} should have been deleted, and is still there. Run the same command again.")
    _verify_files(plan, remote, plan.files, progress, read_back)
    dataset = plan.dataset
    configs = [config for name, config in dataset.configs.items() if name in dataset.card.configs]
    for done, config in enumerate(configs):
        progress("Loading configs from the Hub", done, len(configs))
        with _reading(f"the config {config.name} does not load"):
            readback.load_config(config, remote.repo_id, remote.commit)
    return len(configs)


def _verify_files(
    plan: Plan, remote: Snapshot, paths: Collection[str], progress: Progress, read_back: Iterable[str] = ()
) -> None:
    """Download and hash each content once: the Hub stores it once. Those `read_back` came from another branch."""
    for path in plan.differing(remote, paths):
        raise Mismatch(f"{path} on the Hub is not the file that was staged. Run the same command again.")
    unread = {plan.hashes[path]: path for path in paths}
    for path in read_back:
        unread.pop(plan.hashes[path], None)
    for done, (sha256, path) in enumerate(unread.items()):
        progress("Reading files back", done, len(unread))
        # Twice, to tell a fault on the way from one in the Hub's storage.
        if not any(_download_hash(remote, path) == sha256 for _ in range(2)):
            raise Mismatch(
                f"{path} comes back from the Hub with other bytes than were sent (sha256 {sha256}). Run the same "
                "command again; if this recurs, first delete that file from the storage in the repo's settings."
            )


def _verify_record_sets(plan: Plan, progress: Progress) -> int:
    """Fetch each RecordSet's files by their URLs, and have mlcroissant check their hashes and read a record."""
    document = plan.dataset.json(CROISSANT)
    for reader in readback.readers(document, progress):
        for name in reader.record_sets:
            with output.scratch_folder() as scratch, _reading(f"the RecordSet {name} does not read"):
                local: dict[str, Path] = {}
                for file, url in reader.urls(name).items():
                    local[file] = _fetch(url, scratch / str(len(local)))
                reader.first_record(name, local)
    return len(document["recordSet"])


def _fetch(url: str, file: Path) -> Path:
    """A plain request with no token, as mlcroissant makes. Left to fetch it, that would unpack a large file whole."""
    with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, file.open("wb") as out:
        out.writelines(response.raise_for_status().iter_bytes())
    return file


def _download_hash(remote: Snapshot, path: str) -> str:
    with output.scratch_folder() as scratch:
        copy = hf_hub_download(remote.repo_id, path, repo_type="dataset", revision=remote.commit, cache_dir=scratch)
        return opening.sha256(Path(copy))


@contextmanager
def _reading(failure: str) -> Iterator[None]:
    """Name what could not be read, unless the cause is the network's or a limit's, which has its own message."""
    try:
        yield
    except Exception as error:
        if is_unanswered(error) or output.is_disk_full(error) or status(error) == 429:
            raise
        raise Mismatch(
            f"{failure} from the Hub ({first_cause(error)}). Run the same command again; if this recurs, roll back."
        ) from None
