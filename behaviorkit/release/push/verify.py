"""Read a release back from the Hub, with the clients that its users have and none of their caches."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx
from huggingface_hub import DatasetCard, hf_hub_download

from behaviorkit.base import hashing, output
from behaviorkit.base.progress import Progress
from behaviorkit.metadata import croissant
from behaviorkit.release.push.connection import Mismatch, Snapshot, is_unanswered, last_words
from behaviorkit.release.push.plan import Release
from behaviorkit.release.readback import CroissantReader
from behaviorkit.repo.card import PATH as CARD
from behaviorkit.repo.hub import status


class Verifier:
    def __init__(self, release: Release, progress: Progress) -> None:
        self._release = release
        self._progress = progress
        self._read_back: set[str] = set()
        """Hashes of the contents already downloaded whole. The Hub stores each content once, for all branches."""

    def whole(self, remote: Snapshot) -> None:
        """Verify the repo against the release. Every file of the release is there, and none that must not be."""
        if left := list(self._release.unwanted(remote)):
            raise Mismatch(f"{left[0]} should have been deleted, and is still there. Run the same command again.")
        self.hashes(remote, list(self._release.files))

    def hashes(self, remote: Snapshot, paths: Sequence[str]) -> None:
        files = self._release.files
        for path in paths:
            if not files[path].matches(remote.files.get(path)):
                raise Mismatch(f"{path} on the Hub is not the file that was staged. Run the same command again.")
        unread = {files[path].sha256: path for path in paths if files[path].sha256 not in self._read_back}
        for done, (sha256, path) in enumerate(unread.items()):
            self._progress("Reading files back", done, len(unread))
            # Twice, to tell a fault on the way from one in the Hub's storage.
            if not any(_download_hash(remote, path) == sha256 for _ in range(2)):
                raise Mismatch(
                    f"{path} comes back from the Hub with other bytes than were sent (sha256 {sha256}). Run the same "
                    "command again; if this recurs, first delete that file from the storage in the repo's settings."
                )
            self._read_back.add(sha256)

    def configs(self, remote: Snapshot) -> int:
        """Stream the first row of each split of each config in the card. The hashes vouch for the other rows."""
        from datasets import load_dataset

        names = [one["config_name"] for one in DatasetCard.load(self._release.folder / CARD).data["configs"]]
        # In an empty folder, since load_dataset prefers a local folder that is named like the repo.
        with output.scratch_folder() as scratch, contextlib.chdir(scratch):
            for done, name in enumerate(names):
                self._progress("Loading configs from the Hub", done, len(names))
                with _reading(f"the config {name} does not load"):
                    splits = load_dataset(
                        remote.repo_id, name, revision=remote.commit, streaming=True, cache_dir=str(scratch)
                    )
                    for rows in splits.values():
                        next(iter(rows))
        return len(names)

    def record_sets(self) -> int:
        """Fetch each RecordSet's files by their URLs, and have mlcroissant check their hashes and read a record."""
        reader = CroissantReader(json.loads((self._release.folder / croissant.PATH).read_bytes()))
        for done, name in enumerate(reader.record_sets):
            self._progress("Reading RecordSets by URL", done, len(reader.record_sets))
            with output.scratch_folder() as scratch, _reading(f"the RecordSet {name} does not read"):
                urls = enumerate(reader.urls(name).items())
                reader.first_record(name, {file: _fetch(url, Path(scratch, str(at))) for at, (file, url) in urls})
        return len(reader.record_sets)


def _fetch(url: str, file: Path) -> Path:
    """A plain request with no token, as mlcroissant makes. Left to fetch it, that would unpack a large file whole."""
    with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, file.open("wb") as out:
        out.writelines(response.raise_for_status().iter_bytes())
    return file


def _download_hash(remote: Snapshot, path: str) -> str:
    with output.scratch_folder() as scratch:
        copy = hf_hub_download(remote.repo_id, path, repo_type="dataset", revision=remote.commit, cache_dir=scratch)
        return hashing.sha256(Path(copy))


@contextlib.contextmanager
def _reading(failure: str) -> Iterator[None]:
    """Name what could not be read, unless the cause is the network's or a limit's, which has its own message."""
    try:
        yield
    except Exception as error:
        if is_unanswered(error) or output.is_disk_full(error) or status(error) == 429:
            raise
        raise Mismatch(
            f"{failure} from the Hub ({last_words(error)}). Run the same command again; if this recurs, roll back."
        ) from None
