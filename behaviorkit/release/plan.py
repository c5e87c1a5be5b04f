"""What a push would change in a Hub repo and why it must not go ahead."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from huggingface_hub import GitRefs, HfApi, constants, errors, get_session, get_token, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from behaviorkit.base.errors import HubError, InputError
from behaviorkit.base.results import PushPlan
from behaviorkit.base.wording import first_few
from behaviorkit.dataset import layout, settings, shipping, versions
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import BUILD_RECORD, Benchmark
from behaviorkit.dataset.file import File
from behaviorkit.dataset.hub import Snapshot, snapshot
from behaviorkit.dataset.tree import HubTree
from behaviorkit.files.documents import as_list
from behaviorkit.metadata import texts
from behaviorkit.metadata.leaderboards import EVAL
from behaviorkit.release.hub_failures import explained

_MIRRORED = tuple(f"{folder}/" for folder in shipping.FOLDERS)
MOST_FILES = 25_000
MOST_INLINE_BYTES = 700_000_000
"""A commit carries its small text files in base64, and the Hub takes 1 GB of that."""
_SMALL_BYTES = 10 << 20


def repo_url(repo_id: str) -> str:
    try:
        return hf_hub_url(repo_id if "/" in repo_id else "", CARD, repo_type="dataset").rpartition("/resolve/")[0]
    except ValueError:
        raise InputError(f'"{repo_id}" is not a Hub repo id. Write it as owner/name.') from None


def origin_refusal(dataset: Dataset, repo_id: str, allow_new_data: bool) -> str | None:
    """Why rows of this origin may not go to this repo."""
    benchmark = dataset.benchmark
    if repo_id.lower() != benchmark.repo_id.lower() or dataset.is_published:
        return None
    if dataset.origin == "simulated":
        return (
            f"The rows are simulated, and such rows never go to {benchmark.repo_id}. "
            "Give the published data with --source, or another repo with --repo."
        )
    if not allow_new_data:
        return (
            f"The rows are rebuilt, so they are not those that {benchmark.repo_id} publishes. "
            "Give another repo with --repo, or pass --allow-new-data to publish them there."
        )
    return None


def current_main(repo_id: str, benchmark: Benchmark) -> Dataset | None:
    """The repo as it is now, or None if it is still to be created."""
    with explained(repo_id):
        try:
            return Dataset(HubTree(repo_id, snapshot(repo_id)), [benchmark])
        except errors.RepositoryNotFoundError:
            return None


def _shipped_in(release: Dataset) -> list[str]:
    paths = [EVAL] if texts.is_generated(release, EVAL) else []
    with suppress(InputError):  # a push may be what mends a broken repo
        paths += as_list(release.staged.get("files"))
    return paths


def require_access(repo_id: str, write: bool = True) -> str:
    """The token's user. Ask before staging, which can take long. A repo that does not exist yet passes."""
    if not get_token():
        raise HubError(
            f"No Hub token was found, and a push to {repo_id} needs one. "
            "Run `hf auth login` with a write token, or set HF_TOKEN."
        )
    with explained(repo_id):
        user = HfApi().whoami()["name"]
        try:
            HfApi().auth_check(repo_id, repo_type="dataset", write=write)
        except errors.RepositoryNotFoundError as error:
            if isinstance(error, errors.GatedRepoError):
                raise
    return user


def card_refusal(card: str) -> str | None:
    """Why the Hub would refuse any commit of this card. The client asks only once the uploads have begun."""
    body = {"content": card, "repoType": "dataset"}
    url = f"{constants.ENDPOINT}/api/validate-yaml"
    response = get_session().post(url, json=body, headers=build_hf_headers(), timeout=60)
    if response.status_code != 400:
        hf_raise_for_status(response)
        return None
    reasons = "; ".join(str(error.get("message")) for error in response.json().get("errors", ()))
    return f"The Hub refuses the YAML of README.md: {reasons.rstrip('.')}. Correct it in the source's card."


def size_refusal(files: Sequence[File]) -> str | None:
    """Why the one commit that changes main cannot carry these files."""
    if len(files) > MOST_FILES:
        return f"The Hub takes {MOST_FILES:,} files in a commit, and this has {len(files):,}. Join them into fewer."
    inline = 0
    for file in files:
        with file.local.open("rb") as content:
            # The Hub stores a large or binary file apart, and a commit only names it.
            if file.size <= _SMALL_BYTES and b"\0" not in content.read(512):
                inline += file.size
    if inline > MOST_INLINE_BYTES:
        return (
            f"Its small text files come to {inline / 1e6:,.0f} MB, and one commit on the Hub takes "
            f"{MOST_INLINE_BYTES / 1e6:,.0f} MB of those. Gzip them, or join them into files of over 10 MiB."
        )
    return None


@dataclass(frozen=True)
class PushOptions:
    create_pr: bool = False
    private: bool = False
    public: bool = False
    allow_new_data: bool = False
    staged_from: str | None = None
    """The target's commit when staging began."""

    def __post_init__(self) -> None:
        if self.private and self.public:
            raise InputError("--private and --public contradict each other. Give one of them.")


@dataclass
class Target:
    """The repo that a release is for, as far as it must be known before staging, which can take long."""

    repo: str | None
    url: str | None = None
    refusal: str | None = None
    """Why a push would be refused."""
    user: str = ""
    main: Dataset | None = None
    commit: str | None = None

    @classmethod
    def of(
        cls, source: Dataset, repo: str | None, push: bool, options: PushOptions, known: Iterable[Benchmark]
    ) -> "Target":
        """The Hub is asked only for a `push`. A benchmark's official repo takes no other dataset."""
        if repo is None and source.benchmark.is_known:
            repo = source.benchmark.repo_id
        if repo is None:
            if push:
                raise InputError(
                    f"{source.name} is no known benchmark, so it has no default repo. Pass --repo OWNER/NAME."
                )
            return cls(None)
        for other in known:
            if repo.lower() == other.repo_id.lower() and other.name != source.benchmark.name:
                example = other.configs[0].path(next(iter(other.configs[0].stems)))
                raise InputError(
                    f"{source.name} is not {other.name}, which has files such as {example}, so it is refused for "
                    f"{other.repo_id}. Check --source, or give another repo with --repo."
                )
        target = cls(repo, repo_url(repo), origin_refusal(source, repo, options.allow_new_data))
        if push:
            if target.refusal:
                raise InputError(target.refusal)
            target.user = require_access(repo, write=not options.create_pr)
            target.main = current_main(repo, source.benchmark)
            if source.commit and source.name.lower() == repo.lower():
                target.commit = source.commit
            elif target.main:
                target.commit = target.main.commit
        return target


class Plan:
    """A staged dataset, compared with the main branch of the repo that it is for. Making a plan writes nothing."""

    def __init__(self, dataset: Dataset, repo_id: str, tag: str, options: PushOptions) -> None:
        self.dataset = dataset
        self.repo_id = repo_id
        self.tag = tag
        self.options = options
        self.files = {path: dataset.file(path) for path in dataset.tree.paths()}
        self.hashes = {path: file.sha256 for path, file in self.files.items()}
        """As they were when the plan was made."""
        main = current_main(repo_id, dataset.benchmark)
        self.target = main.tree.snapshot if main else None
        """None if the repo is still to be created."""
        self._shipped_before = _shipped_in(main) if main else []
        self.sent = self.differing(self.target, self.files) if self.target else list(self.files)
        self.deleted = self.unwanted(self.target) if self.target else {}
        self.commits = bool(self.sent or self.deleted)
        with explained(repo_id):
            refs = HfApi().list_repo_refs(repo_id, repo_type="dataset") if main else GitRefs([], [], [])
            self.is_tagged = any(ref.name == tag for ref in refs.tags)
            self.refusals = list(filter(None, self._refusals(main, refs)))

    def differing(self, remote: Snapshot, paths: Iterable[str]) -> list[str]:
        """Those of these files of the release that the repo lacks, or has with other bytes."""
        found = []
        for path in paths:
            listed = remote.files.get(path)
            if not (listed and listed.describes(self.files[path].local, self.hashes[path])):
                found.append(path)
        return found

    def unwanted(self, remote: Snapshot) -> dict[str, str]:
        """The repo's files that cannot stay beside this release, each with the reason. All others are kept."""
        benchmark = self.dataset.benchmark
        reasons = {}
        at_root = [stem for spec in benchmark.configs if not spec.folder for stem in spec.stems.values()]
        for path in sorted(remote.files.keys() - self.files.keys()):
            is_in_scope = not benchmark.is_known or path.startswith(_MIRRORED) or layout.table_name(path) in at_root
            if benchmark.excludes(path):
                reasons[path] = f"no part of {benchmark.name}"
            elif settings.covers(self.dataset.settings.exclude, path):
                reasons[path] = f"excluded in {settings.PATH}"
            elif layout.is_table(path) and is_in_scope and "/." not in f"/{path}":
                reasons[path] = "a table that is not in this release"
            elif path in self._shipped_before:
                reasons[path] = "shipped by an earlier release, and not by this one"
            elif path == BUILD_RECORD:
                reasons[path] = "it would give the rows another origin"
            elif path.lower() == f"{self.repo_id.rpartition('/')[2]}.py".lower():
                reasons[path] = "load_dataset refuses a repo with a script"
            elif path in shipping.CARD_OVERRIDES:
                reasons[path] = "load_dataset would mix it into the card"
        return reasons

    def is_at(self, remote: Snapshot) -> bool:
        return not self.differing(remote, self.files) and not self.unwanted(remote)

    def _refusals(self, main: Dataset | None, refs: GitRefs) -> Iterator[str | None]:
        repo_id = self.repo_id
        target = self.target
        options = self.options
        version = self.tag.removeprefix("v")
        tags = [ref.name.removeprefix("v") for ref in refs.tags]
        released = filter(versions.PATTERN.fullmatch, [(main and versions.stated_in(main)) or "", *tags])
        highest = max([version, *released], key=versions.precedence)
        if versions.is_lower(version, highest) and (self.commits or not self.is_tagged):
            yield versions.lower_refusal(version, highest, repo_id)
        yield origin_refusal(self.dataset, repo_id, options.allow_new_data)
        yield card_refusal(self.files[CARD].text)
        yield size_refusal([self.files[path] for path in self.sent])
        if target is None:
            return
        is_branch = any(ref.name == self.tag for ref in refs.branches)
        if is_branch or (self.is_tagged and not self.is_at(snapshot(repo_id, self.tag))):
            yield tag_taken(self.tag)
        # The Hub redirects a repo's former name, which would get past the guard on the official one.
        if target.repo_id.lower() != repo_id.lower():
            yield f"{repo_id} has been renamed. Pass --repo {target.repo_id} if you mean that repo."
        if options.staged_from not in (None, target.commit):
            yield f"{repo_id} changed while it was being staged, and a push would undo that. Run the command again."
        state, other = ("private", "public") if target.private else ("public", "private")
        if options.public if target.private else options.private:
            yield (
                f"{repo_id} is {state}, and --{other} only applies to a new repo. "
                f"Make it {other} in its settings, or leave --{other} out."
            )
        data = []
        for path in (*self.sent, *self.deleted):
            if path in target.files and layout.is_table(path) and not self.dataset.benchmark.excludes(path):
                data.append(path)
        if data and not options.allow_new_data:
            yield (
                f"This would change or delete data that {repo_id} has published: {first_few(data, 1)}. "
                "Check --source; if the data is meant to change, pass --allow-new-data."
            )

    def as_json(self, user: str) -> PushPlan:
        there = self.target.files if self.target else {}
        return {
            "repo": self.repo_id,
            "user": user,
            "tag": self.tag,
            "tag_exists": self.is_tagged,
            "private": self.target.private if self.target else not self.options.public,
            "parent": self.target.commit if self.target else None,
            "as_pull_request": self.commits and self.options.create_pr,
            "added": {path: self.files[path].size for path in self.sent if path not in there},
            "changed": {path: self.files[path].size for path in self.sent if path in there},
            "deleted": self.deleted,
            "kept": sorted(there.keys() - self.files.keys() - self.deleted.keys()),
            "unchanged": len(self.files) - len(self.sent),
            "refusals": self.refusals,
        }


def tag_taken(tag: str) -> str:
    return (
        f"The name {tag} already stands for other files there, and a release's tag is never moved. "
        "Raise the version, with --version or in the source's metadata/release.yaml."
    )
