"""What a reader of a score should know, of the answers and of the data."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from behaviorkit.run import runfile
from behaviorkit.run.questions import SYSTEM_COLUMN
from behaviorkit.run.split import sample
from behaviorkit.score.matching import Graded, lopsided_warning, published_hashes


def about_answers(run: Graded) -> Iterator[str]:
    """How a file's answers were made, and what it lacks."""
    info, served_by = run.run_info, run.served_by
    of_models = []
    for model in filter(None, [info.get("model"), *served_by]):
        of_models += run.task.notes(model, run.data)
    yield from dict.fromkeys(of_models)
    if len(served_by) > 1:
        yield f"These replies came under {len(served_by)} names: {', '.join(served_by[:5])}."
    for note, count in run.reply_notes:
        yield f"{count:,} rows: {note}"
    yield from about_gaps(run)
    if prepare := info.get("prepare"):
        yield f"Its examples were changed by the function {prepare}, so they are not the benchmark's own."
    if source := info.get("source"):
        if runfile.lacks_system_prompt(info) and run.data.samples.has(SYSTEM_COLUMN):
            yield f"The run did not send the rows' {SYSTEM_COLUMN}, so its model saw only a part of each prompt."
        if runfile.is_other_revision(source, run.data):
            revision, way = runfile.made_on(source, Path(run.name))
            yield (
                f"The run was made on {revision}. This revision has the same rows and labels, and may have other "
                f"prompts. To score the run where it was made, {way}."
            )
    yield from _about_numbers(run)


def about_gaps(run: Graded) -> Iterator[str]:
    """The rows that the file lacks, if there are any."""
    is_listed = run.answers["is_listed"]
    listed = int(is_listed.sum())
    if run.is_run:
        left = run.rows - listed + run.failures.get("failed", 0)
        if left:
            how = "with --resume" if "code" in run.run_info else "again"
            yield f"The run is unfinished: {left:,} rows have no reply, and count as wrong. Run its command {how}."
    elif listed < run.rows:
        mend = "To score it on a sample, pass the --limit and --seed that drew its rows."
        if "limit" not in run.run_info and is_listed[sample(run.ids, listed, 0)].all():
            mend = f"It holds the sample that `run --limit {listed}` draws: pass --limit {listed}."
        yield f"The file covers {listed:,} of {run.rows:,} rows, and the rest count as wrong. {mend}"


def _about_numbers(run: Graded) -> Iterator[str]:
    numbers = " or ".join(number.name for number in run.task.form.numbers)
    lacks_number = run.answers["lacks_number"]
    if lacks_number.all():
        yield f"No row has a usable {numbers}, so its errors say nothing about the method."
    elif any(run.given_labels[lacks_number]):
        yield f"Some answers have no usable {numbers}. Its errors cannot be ranked with those of complete answers."
    counts = run.answers["probability_count"]
    if unusable := (counts == 0).sum():
        yield (
            f"{unusable:,} rows have probabilities that cannot be used: they are negative, not numbers, all zero, or "
            "for none of the row's labels."
        )
    if lone := (counts == 1).sum():
        yield f"{lone:,} rows give a probability for one label alone, which is normalised to 1. Give one for each."


def about_data(run: Graded) -> Iterator[str]:
    """What holds for any answers to these rows."""
    data, role = run.data, run.task.cluster_role
    if data.origin != "published":
        yield f"The data is {data.origin}: these are not figures on the published data."
    elif published_hashes(data) == "differ":
        yield "The files do not have the hashes of the published ones: this is another revision, or other data."
    if not data.samples.has(role):
        yield f"The data has no {role} column, so it cannot be resampled, and there are no intervals."
    if run.control:
        yield from run.task.control_notes(data)
    if data.derived:
        yield f"The data lacks {data.config}, so its prompts were rendered from columns, in this project's wording."
    if "train" in data.splits:
        yield "These rows include the train split, which methods and baselines learn from. Report a score on test."
    if "train" in data.found.splits and (warning := lopsided_warning(Counter(run.labels), "these rows")):
        yield warning
