"""A dataset's version: where it is stated, and which of two is higher."""

import re
from contextlib import suppress

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT

RELEASE = "metadata/release.yaml"
PATTERN = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([0-9A-Za-z]+(?:\.[0-9A-Za-z]+)*))?")


def tag(version: str) -> str:
    return f"v{version}"


def given(text: str) -> str:
    """The version that a user asks for."""
    version = text.removeprefix("v")
    if not PATTERN.fullmatch(version):
        raise InputError(f'--version is "{text}". Write it as MAJOR.MINOR.PATCH, such as 1.0.0.')
    return version


def completed(stated: object) -> str | None:
    """The three-part form of a version such as v1.2, or None if it is no version."""
    short = re.fullmatch(r"v?(\d+)(\.\d+)?(\.\d+)?(-.+)?", str(stated).strip())
    return short[1] + (short[2] or ".0") + (short[3] or ".0") + (short[4] or "") if short else None


def precedence(version: str) -> tuple[object, ...]:
    """Sorts versions as Semantic Versioning does: 1.9.0, then 1.10.0-rc.1, then 1.10.0."""
    parts = PATTERN.fullmatch(version)
    assert parts
    early = [(0, int(word), "") if word.isdecimal() else (1, 0, word) for word in (parts[4] or "").split(".")]
    return int(parts[1]), int(parts[2]), int(parts[3]), parts[4] is None, early


def is_lower(version: str, other: str) -> bool:
    return precedence(version) < precedence(other)


def major(version: str) -> int:
    return int(version.partition(".")[0])


def stated_in(dataset: Dataset) -> str | None:
    """The version in release.yaml, or else in the Croissant file. A file that cannot be read states none."""
    for read in (lambda: dataset.yaml(RELEASE), lambda: dataset.json(CROISSANT)):
        with suppress(InputError):
            if (version := completed(read().get("version"))) and PATTERN.fullmatch(version):
                return version
    return None


def lower_refusal(version: str, highest: str, where: str) -> str:
    return f"Version {version} is lower than {highest}, which {where} has. Pass a higher one with --version."
