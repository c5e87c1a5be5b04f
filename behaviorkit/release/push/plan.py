"""What a push would change in the target, and why it must not go ahead."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, errors
from huggingface_hub.hf_api import RepoSibling

from behaviorkit.base import hashing
from behaviorkit.base.progress import Progress, silent
from behaviorkit.release.push.connection import Snapshot, explained, snapshot
from behaviorkit.repo import layout, shipping
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import Tree

_MIRRORED = tuple(f"{folder}/" for folder in shipping.FOLDERS)
_CARD_OVERRIDES = (".huggingface.yaml", "dataset_infos.json")


@dataclass(frozen=True)
class Options:
    create_pr: bool = False
    private: bool = False
    allow_new_data: bool = False
    staged_from: str | None = None
    """The target's own commit, if the target was the source."""


@dataclass(frozen=True)
class LocalFile:
    file: Path
    size: int
    sha256: str

    def matches(self, remote: RepoSibling | None) -> bool:
        """By the Hub's listing, which has a large file's sha256 and a small one's Git id."""
        if remote is None or remote.size != self.size:
            return False
        if remote.lfs:
            return remote.lfs.sha256 == self.sha256
        return hashing.git_id(self.file, remote.blob_id or "") == remote.blob_id


@dataclass(frozen=True)
class Release:
    """A staged folder, and where it is to go."""

    folder: Path
    benchmark: Benchmark
    repo_id: str
    tag: str
    files: Mapping[str, LocalFile]

    def differing(self, remote: Snapshot) -> list[str]:
        return [path for path, file in self.files.items() if not file.matches(remote.files.get(path))]

    def unwanted(self, remote: Snapshot) -> dict[str, str]:
        """The remote files that cannot stay beside this release, each with the reason. All others are kept."""
        at_root = [config for config in self.benchmark.configs if not config.folder]
        found = layout.find(at_root, "", [path for path in remote.files if "/" not in path])
        root_data = {path for one in found for paths in (*one.parquet.values(), *one.jsonl.values()) for path in paths}
        script = f"{self.repo_id.rpartition('/')[2]}.py".lower()
        reasons = {}
        for path in sorted(remote.files.keys() - self.files.keys()):
            if self.benchmark.excludes(path):
                reasons[path] = f"no part of {self.benchmark.name}"
            elif path in root_data or (path.startswith(_MIRRORED) and "/." not in path):
                reasons[path] = "not in this release"
            elif path.lower() == script:
                reasons[path] = "load_dataset refuses a repo with a script"
            elif path in _CARD_OVERRIDES:
                reasons[path] = "load_dataset would mix it into the card"
        return reasons

    def is_at(self, remote: Snapshot) -> bool:
        return not self.differing(remote) and not self.unwanted(remote)


@dataclass(frozen=True)
class Plan:
    release: Release
    options: Options
    target: Snapshot | None
    """The main branch as planned against; None if the repo is still to be created."""
    added: list[str]
    changed: list[str]
    deleted: dict[str, str]
    """Each path's reason."""
    kept: list[str]
    """In the target, not in the release, and left alone."""
    tagged: bool
    """The tag exists already."""
    refusals: list[str]

    @property
    def sent(self) -> list[str]:
        return self.added + self.changed

    @property
    def commits(self) -> bool:
        return bool(self.sent or self.deleted)


def _local_files(folder: Path, progress: Progress) -> dict[str, LocalFile]:
    tree = Tree(folder)
    paths = tree.paths()
    files = {}
    for done, path in enumerate(paths):
        progress("Hashing the release", done, len(paths))
        files[path] = LocalFile(tree.local(path), tree.size(path), tree.sha256(path))
    return files


def origin_refusal(origin: str, benchmark: Benchmark, repo_id: str, allow_new_data: bool) -> str | None:
    """Why rows of this origin may not go to this repo. It needs no network."""
    if repo_id.lower() != benchmark.repo_id.lower() or origin == "published":
        return None
    if origin != "rebuilt":
        return (
            f"The rows are {origin}, and such rows never go to {benchmark.repo_id}. "
            "Give the published data with --source, or another repo with --repo."
        )
    if not allow_new_data:
        return (
            f"The rows are rebuilt, so they are not those that {benchmark.repo_id} publishes. "
            "Give another repo with --repo, or pass --allow-new-data to publish them there."
        )
    return None


def plan_push(
    folder: Path, benchmark: Benchmark, repo_id: str, tag: str, options: Options, progress: Progress = silent
) -> Plan:
    """Compare a staged folder with the repo's main branch. Nothing is written."""
    release = Release(folder, benchmark, repo_id, tag, _local_files(folder, progress))
    refusals = list(filter(None, [origin_refusal(Tree(folder).origin, benchmark, repo_id, options.allow_new_data)]))
    with explained(repo_id):
        try:
            target = snapshot(repo_id)
        except errors.RepositoryNotFoundError:
            return Plan(release, options, None, list(release.files), [], {}, [], False, refusals)
        refs = HfApi().list_repo_refs(repo_id, repo_type="dataset")
        tagged = any(ref.name == tag for ref in refs.tags)
        if any(ref.name == tag for ref in refs.branches) or (tagged and not release.is_at(snapshot(repo_id, tag))):
            refusals.append(tag_taken(tag))

    differing, deleted = release.differing(target), release.unwanted(target)
    added = [path for path in differing if path not in target.files]
    changed = [path for path in differing if path in target.files]
    kept = sorted(target.files.keys() - release.files.keys() - deleted.keys())
    refusals += _target_refusals(release, options, target, [*changed, *deleted])
    return Plan(release, options, target, added, changed, deleted, kept, tagged, refusals)


def tag_taken(tag: str) -> str:
    return (
        f"The name {tag} already stands for other files there, and a release's tag is never moved. "
        "Raise the version in the source's metadata/release.yaml."
    )


def _target_refusals(release: Release, options: Options, target: Snapshot, altered: list[str]) -> Iterator[str]:
    # The Hub redirects a repo's former name, which would get past the guard on the official one.
    if target.repo_id.lower() != release.repo_id.lower():
        yield f"{release.repo_id} has been renamed. Pass --repo {target.repo_id} if you mean that repo."
    if options.staged_from not in (None, target.commit):
        yield f"{release.repo_id} changed while it was being staged, and a push would undo that. Run the command again."
    if options.private and not target.private:
        yield (
            f"{release.repo_id} is public, and --private only applies to a new repo. "
            "Make it private in its settings, or leave --private out."
        )
    data = [path for path in altered if layout.is_data(path) and not release.benchmark.excludes(path)]
    if data and not options.allow_new_data:
        more = f" and {len(data) - 1:,} more" if data[1:] else ""
        yield (
            f"This would change or delete data that {release.repo_id} has published: {data[0]}{more}. "
            "Check --source; if the data is meant to change, pass --allow-new-data."
        )
