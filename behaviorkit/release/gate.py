"""The gate: a staged copy takes its place only if its source is sound, and it reads back.

The rows are checked in the source, so that a finding names a file that the user can mend. The metadata is checked in
the copy, where it has just been written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from behaviorkit.base.errors import InputError, OutputError, first_cause
from behaviorkit.base.results import CheckResult
from behaviorkit.base.work import Progress
from behaviorkit.checks import card, manifest, runner
from behaviorkit.checks.findings import Check, Finding, Outcome, is_waived_by, report
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.release import readback
from behaviorkit.release.stage import Draft

_MENDED_BY_STAGING = ("folder-excluded", "file-excluded")


class GateError(InputError):
    """The release has errors, and was discarded. `report` is what `check` would return, with every finding."""

    def __init__(self, report: CheckResult, out: Path) -> None:
        first = report["findings"][0]
        errors = f"{report['errors']:,} errors; the first" if report["errors"] > 1 else "1 error"
        super().__init__(
            f"The release did not pass its checks, and {out} was not changed. "
            f"{errors}: {first['file']}: {first['message']} [{first['code']}]. {first['mend']}"
        )
        self.report = report


def check(draft: Draft, checks: Sequence[Check], progress: Progress) -> list[Outcome]:
    """Check the source's data. An error stops it here only if nothing could be staged, so that one run shows all."""
    of_data = [check for check in checks if not check.of_metadata and check.code not in _MENDED_BY_STAGING]
    found = runner.run(draft.source, [*of_data, *manifest.SOURCE_CHECKS, *card.SOURCE_CHECKS], progress)
    outcomes = list(map(_as_staged, found))
    lacks_shards = any(outcome.code == "shard-missing" for outcome in outcomes)
    files = draft.source.files_and_parts.values()
    if lacks_shards or any(file.fault for file in files) or not any(file.rows for file in files):
        _passed(draft, outcomes)
    return outcomes


def verify(
    draft: Draft, copy: Dataset, checks: Sequence[Check], outcomes: list[Outcome], progress: Progress
) -> CheckResult:
    """Check the copy's metadata, read it back as users will, and record the waivers that it needed.

    `outcomes` are those of the source. The report has them too.
    """
    of_metadata = [check for check in checks if check.of_metadata]
    outcomes = outcomes + runner.run(copy.read_all(progress), of_metadata, progress)
    _passed(draft, outcomes)
    result = _passed(draft, [*outcomes, *_unloadable(copy, progress), *_unreadable(copy, progress)])
    used = []
    for waiver in dict.fromkeys(draft.source.settings.waive):
        if any(is_waived_by(waiver, found["code"], found["file"]) for found in result["waived"]):
            used.append(waiver.model_dump())
    draft.save_record(waived=used)
    return result


def _passed(draft: Draft, outcomes: list[Outcome]) -> CheckResult:
    result = report(draft.source, outcomes)
    if result["errors"]:
        raise GateError(result, draft.out)
    return result


def _as_staged(outcome: Outcome) -> Outcome:
    """Staging leaves an index out, so it stops nothing."""
    if isinstance(outcome, Finding) and outcome.code == "column-index":
        return replace(outcome, severity="warning", mend="It was left out. To keep it, give the column a name.")
    return outcome


def _unloadable(dataset: Dataset, progress: Progress) -> Iterator[Finding]:
    mend = "Give the config's files one schema, of types that `datasets` reads, or exclude them."
    failure = Finding(CARD, "", severity="error", code="config-unloadable", mend=mend, waivable=False)
    for done, config in enumerate(dataset.configs.values()):
        progress("Loading configs", done, len(dataset.configs))
        try:
            if config.rows:
                readback.load_config(config, str(dataset.tree.root))
        except OutputError:
            raise
        except Exception as error:
            paths = [file.path for file in config.filled_files]
            if misnamed := [path for path in paths if "::" in path or not path.endswith(".parquet")]:
                message = "load_dataset cannot read a file with :: in its name, or an ending in capitals"
                yield replace(failure, file=misnamed[0], message=message, mend="Rename the source's file.")
            else:
                yield replace(failure, message=f"load_dataset cannot load {config.name}: {first_cause(error)}")


def _unreadable(dataset: Dataset, progress: Progress) -> Iterator[Finding]:
    mend = "Mend what it names, in metadata/release.yaml, metadata/rai.yaml or the data file."
    warning = Finding(CROISSANT, "", severity="warning", code="croissant-warning", mend=mend)
    document = dataset.json(CROISSANT)
    local = {node["@id"]: dataset.files[node["name"]].local for node in document["distribution"]}
    warnings: dict[str, None] = {}
    try:
        for reader in readback.readers(document, progress):
            warnings |= dict.fromkeys(reader.warnings)
            for name in reader.record_sets:
                reader.first_record(name, local, is_hashed=True)
    except InputError as refusal:
        yield replace(warning, message=str(refusal), severity="error", code="croissant-unreadable")
    for text in warnings:
        if "/citeAs" in text:
            mend = "Put a BibTeX entry in the card, or set `citation` in the source's metadata/release.yaml."
            yield replace(warning, message="there is no citation", mend=mend)
        elif "schema.org/license" not in text:  # a missing licence is a finding of its own
            yield replace(warning, message=text.rstrip("."))
