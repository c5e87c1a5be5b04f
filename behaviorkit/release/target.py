"""The repo that a release is for, and which rows may not go there. Nothing here needs the network."""

from collections.abc import Iterable

from behaviorkit.base.errors import InputError
from behaviorkit.base.results import Origin
from behaviorkit.repo import card
from behaviorkit.repo.spec import Benchmark


def repo_url(repo_id: str) -> str:
    from huggingface_hub import hf_hub_url

    try:
        return hf_hub_url(repo_id if "/" in repo_id else "", card.PATH, repo_type="dataset").rpartition("/resolve/")[0]
    except ValueError:
        raise InputError(f'"{repo_id}" is not a Hub repo id. Write it as owner/name.') from None


def require_own_repo(source: str, benchmark: Benchmark, repo_id: str, known: Iterable[Benchmark]) -> None:
    """Refuse a target that belongs to another benchmark. A benchmark's official repo takes no other dataset."""
    for other in known:
        if repo_id.lower() == other.repo_id.lower() and other.name != benchmark.name:
            example = other.configs[0].path(next(iter(other.configs[0].stems)))
            raise InputError(
                f"{source} is not {other.name}, which has files such as {example}, so it is refused for "
                f"{other.repo_id}. Check --source, or give another repo with --repo."
            )


def origin_refusal(origin: Origin, benchmark: Benchmark, repo_id: str, allow_new_data: bool) -> str | None:
    """Why rows of this origin may not go to this repo."""
    if repo_id.lower() != benchmark.repo_id.lower() or origin == "published":
        return None
    if origin == "simulated":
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
