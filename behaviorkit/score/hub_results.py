"""The file that `--hub-result` asks for: a model's `.eval_results/NAME.yaml`."""

from pathlib import Path

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.files.writing import yaml_text
from behaviorkit.score.matching import Graded
from behaviorkit.score.sides import measure_sides

SUFFIXES = (".yaml", ".yml")


def write(path: Path, run: Graded) -> None:
    """The first headline metric, for each leaderboard that the run covers."""
    data, info = run.data, run.run_info
    boards = data.found.spec.leaderboards
    splits = [split for split in boards if split in data.splits]
    if not splits or info.get("limit"):
        raise InputError(
            f"{run.name}: a leaderboard takes the whole of {' or '.join(boards)}. "
            "Run on that split without --limit, or leave --hub-result out."
        )
    if run.control or info.get("prepare") or data.derived:
        raise InputError(
            f"{run.name} is not on the data's own prompts, so it has no leaderboard. Leave --hub-result out."
        )
    if not data.revision and data.origin != "published":
        raise InputError(
            f"{data.dataset.name} is {data.origin} data in a folder, so it has no leaderboard. "
            "Release it to the Hub, and score with --data OWNER/NAME."
        )
    metric = run.headline[0]
    entries = []
    for split in splits:
        dataset = {"id": data.benchmark.repo_id, "task_id": boards[split]}
        if data.revision:
            dataset.update(id=data.dataset.name, revision=data.revision)
        part = run.at(run.truth["split"] == split)
        draws = measure_sides([metric], [[part]])[0][metric.name]
        notes = metric.name
        if interval := draws.interval():
            notes += ", 95% interval {:.4f} to {:.4f}".format(*interval)
        notes += f"; {part.answered} of {part.rows} rows answered; prompt {info.get('prompt') or 'not given'}"
        threshold = part.provenance.get("threshold")
        if threshold is not None:
            notes += f"; threshold {threshold}"
        notes += f"; behaviorbench {__version__}"
        entries.append({"dataset": dataset, "value": round(draws.value, 6), "notes": notes})
    output.write_text(path, yaml_text(entries))
