"""Reading a dataset repo on the Hub, with the client's failures turned into errors that say what to do."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import quote

from behaviorkit.base import output
from behaviorkit.base.errors import BehaviorBenchError, HubError, OutputError, causes
from behaviorkit.files.opening import sha256

_TABLES = (".parquet", ".jsonl", ".ndjson", ".csv", ".tsv", ".gz")
LISTING_SECONDS = 30
"""How long the Hub may stay silent when it is asked to list a repo."""


class HubUnreachableError(HubError):
    """No answer came: the network is down, or offline mode is on."""


class HubBusyError(HubError):
    """The Hub answered with an error that passes with time."""


class HubFile(NamedTuple):
    size: int
    sha256: str | None
    """The Hub lists it for large files only."""
    git_id: str | None

    def describes(self, file: Path, digest: str | None = None) -> bool:
        """Whether a file on this disk is the one on the Hub. `digest` is its sha256, if that is known."""
        if file.stat().st_size != self.size:
            return False
        if self.sha256 or not self.git_id:
            return self.sha256 in (None, digest or sha256(file))
        algorithm = "sha256" if len(self.git_id) == 64 else "sha1"
        return hashlib.new(algorithm, b"blob %d\0" % self.size + file.read_bytes()).hexdigest() == self.git_id


@dataclass(frozen=True)
class Snapshot:
    """A repo's files at the commit that a revision stood for."""

    repo_id: str
    """As the Hub has it, which is another name if the repo was renamed."""
    revision: str
    commit: str
    files: Mapping[str, HubFile]
    private: bool = False
    gated: bool = False
    offline: bool = False
    """The Hub gave no listing, so this is the commit that data was last fetched from."""


def _cache(repo_id: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, "--".join(["datasets", *repo_id.split("/")]))


def _saved(repo_id: str, revision: str) -> Path:
    return _cache(repo_id) / "behaviorbench" / f"{quote(revision, safe='')}.json"


def snapshot(repo_id: str, revision: str = "main") -> Snapshot:
    from huggingface_hub import HfApi

    info = HfApi().dataset_info(repo_id, revision=revision, files_metadata=True, timeout=LISTING_SECONDS)
    files = {}
    for file in info.siblings or ():
        files[file.rfilename] = HubFile(file.size or 0, file.lfs.sha256 if file.lfs else None, file.blob_id)
    return Snapshot(info.id, revision, str(info.sha), files, bool(info.private), bool(info.gated))


def list_repo(repo_id: str, revision: str) -> Snapshot:
    """As `snapshot`, for reading. If the Hub is away or busy, it is the one that data was last fetched by."""
    try:
        with reading(repo_id, revision):
            return snapshot(repo_id, revision)
    except (HubUnreachableError, HubBusyError):
        with suppress(OSError, ValueError, LookupError, TypeError, ImportError):
            return _last_fetched(repo_id, revision)
        raise


def _last_fetched(repo_id: str, revision: str) -> Snapshot:
    """The listing that `download` saved or, if that is older, the one that the client's `snapshot_download` did."""
    saved = _saved(repo_id, revision)
    ref = _cache(repo_id) / "refs" / revision
    commit = ref.read_text() if ref.exists() else revision
    theirs = _cache(repo_id) / "trees" / f"{commit}.json"
    if max((saved, theirs), key=lambda file: file.exists() and file.stat().st_mtime) == saved:
        listing = json.loads(saved.read_bytes())
        files = {path: HubFile(*entry) for path, entry in listing["files"].items()}
        return Snapshot(repo_id, revision, listing["commit"], files, offline=True)
    from huggingface_hub import get_cached_repo_tree

    tree = get_cached_repo_tree(repo_id, repo_type="dataset", revision=commit)
    files = {file.path: HubFile(file.size, None, file.blob_id) for file in tree}
    return Snapshot(repo_id, revision, commit, files, offline=True)


def download(repo_id: str, listing: Snapshot, path: str) -> Path:
    """The file in the client's cache. The client checks only its size, so the hash is checked here."""
    from huggingface_hub import errors, hf_hub_download

    with reading(repo_id, listing.commit):
        try:
            fetched = hf_hub_download(
                repo_id, path, repo_type="dataset", revision=listing.commit, local_files_only=listing.offline
            )
        except errors.LocalEntryNotFoundError:
            if not listing.offline:
                raise
            raise HubUnreachableError(
                f"{repo_id}/{path} has not been fetched before, and you are offline or the Hub is busy. "
                "Try again when it answers, or ask only for a split that you have loaded."
            ) from None
    file = Path(fetched)
    if listing.offline:
        return file
    if not listing.files[path].describes(file):
        for copy in (file.resolve(), file):
            copy.unlink(missing_ok=True)
        raise HubError(f"{repo_id}/{path} does not have the hash that the Hub lists, and was deleted. Try again.")
    if path.lower().endswith(_TABLES):
        # The client's cache cannot tell a file that was never fetched from one that is not there.
        for revision in (listing.revision, listing.commit):
            with suppress(OutputError):  # a shared cache may be read-only
                output.write_json(_saved(repo_id, revision), {"commit": listing.commit, "files": listing.files})
    return file


@contextmanager
def stream(repo_id: str, listing: Snapshot, path: str) -> Iterator[IO[bytes]]:
    from huggingface_hub import HfFileSystem

    with reading(repo_id), HfFileSystem().open(f"datasets/{repo_id}@{listing.commit}/{path}") as file:
        yield file


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Turn the Hub client's progress bars off. The client would show a bar of its own for each file."""
    from huggingface_hub import utils

    were_shown = not utils.are_progress_bars_disabled()
    utils.disable_progress_bars()
    try:
        yield
    finally:
        if were_shown:
            utils.enable_progress_bars()


@contextmanager
def reading(repo_id: str, revision: str | None = None) -> Iterator[None]:
    """Translate what goes wrong while a repo is read. The client's own text is dropped: it can hold signed URLs."""
    from huggingface_hub import errors

    try:
        yield
    except BehaviorBenchError:
        raise
    except errors.RevisionNotFoundError:
        raise HubError(f'{repo_id} has no revision "{revision}". Give a branch, a tag or a commit.') from None
    except errors.GatedRepoError:
        raise HubError(
            f"{repo_id} is gated. Ask for access on its page on the Hub, "
            "and then run `hf auth login` with that account."
        ) from None
    except Exception as error:
        code = status(error)
        if code in (401, 403, 404):
            raise HubError(
                f"{repo_id} is neither a folder here nor a dataset that you can read on the Hub (HTTP {code}). "
                "Check the name; for a private repo, run `hf auth login`."
            ) from None
        if code == 429:
            raise HubBusyError(
                f"{repo_id}: the Hub's rate limit was reached. Wait a few minutes, then try again."
            ) from None
        if code is not None:
            raise HubBusyError(f"{repo_id}: the Hub answered HTTP {code}. Try again later.") from None
        if output.is_disk_full(error):
            raise OutputError(
                f"{repo_id}: the disk that holds the Hub's cache is full. Free some space, or set HF_HOME elsewhere."
            ) from None
        if is_connection_failure(error):
            raise HubUnreachableError(
                f"{repo_id} is not a folder here, and the Hub cannot be reached, or took too long. "
                "Check the connection and HF_HUB_OFFLINE, or give the path of a local copy."
            ) from None
        raise


def status(error: BaseException) -> int | None:
    for cause in causes(error):
        if code := getattr(getattr(cause, "response", None), "status_code", None):
            return code
        # Xet's client raises ConnectionError for any refusal, with the status only in the text.
        if told := re.search(r"HTTP status \w+ error \((\d{3}) ", str(cause)):
            return int(told[1])
    return None


def is_connection_failure(error: BaseException) -> bool:
    # By name, because the clients use several HTTP libraries.
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & {"TransportError", "ConnectionError", "Timeout", "TimeoutError", "LocalEntryNotFoundError"})
