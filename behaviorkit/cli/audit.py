"""`behaviorbench audit`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from behaviorkit.base.wording import counted, grouped
from behaviorkit.cli import console
from behaviorkit.score import notation

_SHARES = {
    "answer_in_other_prompt": "whose answer stands in the history of another test prompt",
    "open_position": "whose history holds a position still open when the target began",
    "same_event": "whose history holds the same event",
    "later_train_rows": "with a later train row in the same market",
    "small_stake": "whose stance cost under 1 USDC",
    "resting": "that filled a resting order, at a moment that the wallet did not choose",
    "unbacked": "that sell more than the input shows the wallet to hold",
    "same_block_support": "with a support row of their own block and amount, so retrieve only from earlier blocks",
}
_OF_THE_OTHER_TASK = {
    "belief": ("resting", "unbacked", "same_block_support"),
    "trade": ("open_position", "small_stake"),
}


def audit(
    data: Annotated[str, typer.Argument(metavar="DIR|REPO", help="A folder or a Hub repo that holds BehaviorBench.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Say what works on the data, describe it by split, and measure how much of a score could be hindsight."""
    from behaviorkit.api import scoring as api

    with console.progress() as progress:
        result = api.audit(data, progress=progress)
    if as_json:
        console.say_json(result)
        return
    console.say(f"{data}: {result['origin']} data.")
    for name, roles in result["roles"].items():
        _print_roles(name, roles)
    if any(use["line"] for roles in result["roles"].values() for use in roles):
        console.say("\nPut a line in metadata/dataset.yaml only if one of the data's columns or files means just that.")
    for name, task in result["tasks"].items():
        _print_task(name, task)


def _print_roles(name: str, roles: Sequence[Mapping[str, Any]]) -> None:
    console.say(f"\n{name.title()} reads these columns:")
    found = grouped((use["config"], use) for use in roles if use["column"])
    for config, uses in found.items():
        named = [use["name"] if use["column"] == use["name"] else f"{use['column']} as {use['name']}" for use in uses]
        console.say(f"  {config}: {', '.join(named)}")
    lacking = [use for use in roles if use["lost"]]
    if lacking:
        console.say(f"{name.title()} lacks these:")
    for use in lacking:
        console.say(f"  {use['name']} in {use['config']}, and so {use['lost']}.\n    {use['line']}")


def _quartiles(values: Mapping[str, float] | None, style: str) -> str:
    return f"{values['median']:{style}} [{values['lower']:{style}}, {values['upper']:{style}}]" if values else "unknown"


def _print_task(name: str, task: Mapping[str, Any]) -> None:
    amount = "stake (USDC)" if name == "belief" else "amount (USDC)"
    lines = []
    for split, summary in task["splits"].items():
        counts = summary["rows"], summary["wallets"], summary["markets"] or "unknown"
        lengths = _quartiles(summary["history_length"], ",.0f")
        lines.append([split, *counts, lengths, _quartiles(summary["amount"], ",.2f")])
    console.say()
    console.say_table([name.title(), "rows", "wallets", "markets", "earlier rows", amount], lines)
    console.say("Earlier rows and USDC are the median, with the quartiles in brackets.")
    busiest = task["splits"]["test"]["wallets_with_half_the_rows"]
    console.say(f"\nHalf of the test rows belong to {busiest:,} of {counted(task['wallets'], 'wallet')}.")
    history = f" ({task['history']} history)" if task["history"] else ""
    console.say(f"The share of test rows{history}:")
    for key, words in _SHARES.items():
        if key not in _OF_THE_OTHER_TASK[name]:
            console.say(f"  {'unknown' if task[key] is None else format(task[key], '.1%'):>7} {words}")
    if task["all_prompts_accuracy"] is not None:
        console.say(
            "  A method that sees all test prompts at once can reach an accuracy of "
            f"{task['all_prompts_accuracy']:.3f}, so give a method one row at a time."
        )
    for split, shares in task["labels"].items():
        console.say(f"  Labels in {split}: {', '.join(f'{label} {share:.1%}' for label, share in shares.items())}")
    for warning in task["warnings"]:
        console.warn(warning)
    if task["baselines"]:
        _print_baselines(task["baselines"])


def _print_baselines(baselines: Mapping[str, Any]) -> None:
    lines = []
    for name, scores in baselines.items():
        accuracies = map(notation.number, (scores["rolling"], scores["settled"]))
        lines.append([f"  baseline:{name}", *accuracies, notation.with_interval(scores["change"], "+")])
    console.say()
    console.say_table(["  accuracy", "rolling", "settled", "change (95% interval)"], lines)
    console.say("  A rolling history lists every earlier position, and a settled one only those that had ended.")
    console.say("  Knowing that a position had ended is still hindsight.")
