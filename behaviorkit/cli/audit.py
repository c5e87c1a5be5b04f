"""`behaviorbench audit`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from behaviorkit.cli import console
from behaviorkit.evaluate import wording

_SHARES = {
    "answer_in_other_prompt": "whose answer stands in the history of another test prompt",
    "open_position": "whose history holds a position still open when the target began",
    "same_event": "whose history holds the same event",
    "later_train_rows": "with a later train row in the same market",
    "small_stake": "whose stance cost under 1 USDC",
    "resting": "that filled a resting order, at a moment that the wallet did not choose",
    "unbacked": "that sell more than the input shows the wallet to hold",
}
_OF_THE_OTHER_TASK = {"belief": ("resting", "unbacked"), "trade": ("open_position", "small_stake")}


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    data: Annotated[str, typer.Argument(metavar="DIR|REPO", help="A BehaviorBench tree.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show what a score means: how much of it could be hindsight, and what the test rows are like."""
    from behaviorkit.api import scoring as api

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
        if key not in _OF_THE_OTHER_TASK[name]:
            console.say(f"  {'unknown' if task[key] is None else format(task[key], '.1%'):>7} {words}")
    console.say(
        f"  A method that sees all test prompts at once can reach an accuracy of {task['all_prompts_accuracy']:.3f}, "
        "so give a method one row at a time."
    )
    for split, shares in task["labels"].items():
        console.say(f"  Labels in {split}: {', '.join(f'{label} {share:.1%}' for label, share in shares.items())}")
    for warning in task["warnings"]:
        console.warn(warning)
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
