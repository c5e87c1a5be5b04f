"""`behaviorbench audit`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from behaviorkit.cli import console
from behaviorkit.evaluate import wording

_SHARES = {
    "open_position": "whose history holds a position still open when the target began",
    "same_event": "whose history holds the same event",
    "later_train_rows": "with a later train row in the same market",
}


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    data: Annotated[str, typer.Argument(metavar="DIR|REPO", help="A BehaviorBench tree.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Measure how much of a score could be hindsight."""
    from behaviorkit.api import evaluating as api

    with console.progress() as progress:
        result = api.audit(data, progress=progress)
    if as_json:
        console.say_json(result)
        return
    console.say(f"{data}: {result['origin']} data.")
    for name, task in result["tasks"].items():
        _print_task(name, task)


def _print_task(name: str, task: Mapping[str, Any]) -> None:
    history = f", {task['history']} history" if task["history"] else ""
    console.say(f"\n{name.title()}: {task['rows']:,} test rows of {task['wallets']:,} wallets{history}")
    for key, words in _SHARES.items():
        if task[key] is not None:
            console.say(f"  {task[key]:6.1%} {words}")
        elif (name, key) != ("trade", "open_position"):
            console.say(f"  The share {words} is unknown: the rows lack the columns.")
    for split, shares in task["labels"].items():
        console.say(f"  Labels in {split}: {', '.join(f'{label} {share:.1%}' for label, share in shares.items())}")
    if task["baselines"]:
        console.say()
        console.say_table(
            ["  accuracy", "rolling", "settled", "change (95% interval)"],
            [
                [
                    f"  baseline:{baseline}",
                    *map(wording.number, (one["rolling"], one["settled"])),
                    wording.with_interval(one["change"], "+"),
                ]
                for baseline, one in task["baselines"].items()
            ],
        )
        console.say("  A settled history lists only positions that had ended. That they had is still hindsight.")
