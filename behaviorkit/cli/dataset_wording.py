"""The results of `describe`, `check` and `release`, as the lines that those commands print."""

import re
from collections.abc import Iterator, Sequence

from rich.filesize import decimal

from behaviorkit.base.results import CheckResult, DatasetSummary, Finding, PushPlan, PushResult, ReleaseResult
from behaviorkit.base.wording import counted, first_few, grouped

_FILES_SHOWN = 5
"""More findings of one kind than this are folded into one line."""


def summary(title: str, result: DatasetSummary) -> Iterator[str]:
    """What a dataset holds, and what was done with each file that is not simply in a config."""
    rows, configs = 0, []
    for name, splits in result["configs"].items():
        rows += sum(splits.values())
        counts = ", ".join(f"{split} {count:,}" for split, count in splits.items())
        configs.append(name if len(result["configs"]) > 4 else f"{name} ({counts})")
    whose = "taken to be the publishers'" if result["origin"] == "published" else f"all {result['origin']}"
    kind = f" of {result['benchmark']}, {whose}" if result["benchmark"] else ""
    yield f"{title}: {counted(rows, 'row')} in {counted(len(configs), 'config')}{kind}."
    yield f"Configs: {first_few(configs, 30)}."
    if assumed := result["assumed_train"]:
        yield (
            f"No file's name gives a split in {first_few(assumed)}, so train was assumed. "
            "For another, put `default_split: test` in metadata/dataset.yaml."
        )
    for heading, reasons in (("Left out", result["left_out"]), ("Shipped, but in no config", result["not_tables"])):
        for reason, paths in grouped((why, path) for path, why in reasons.items()).items():
            paths.sort(key=lambda path: path.count("/"))
            yield f"{heading}: {first_few(paths, 12)} ({reason})."
    if added := result["added"]:
        yield f"Added Parquet copies of text files: {first_few(added)}."
    if rewritten := result["rewritten"]:
        yield f"Rewritten so that no column is a pandas index: {', '.join(rewritten)}."


# What the checks found.


def report_in_full(report: CheckResult) -> Iterator[str]:
    yield from _findings(report["findings"])
    yield from _waived(report)
    if codes := _skipped_codes(report):
        yield f"skipped in places, for want of a column or a file: {first_few(codes, 6)}. --json lists them all."
    yield from _pastes(report["findings"])
    yield _totals(report)


def report_briefly(report: CheckResult) -> Iterator[str]:
    """The errors in full, and one line for each kind of warning."""
    errors = report["findings"][: report["errors"]]
    warnings = report["findings"][report["errors"] :]
    yield from _findings(errors)
    for code, alike in grouped((warning["code"], warning) for warning in warnings).items():
        by_message = grouped((warning["message"], warning) for warning in alike).values()
        for group in by_message if len(by_message) <= _FILES_SHOWN else [alike]:
            first = group[0]
            times = sum(warning["count"] for warning in group)
            more = f" ({times:,} times in all)" if times > 1 else ""
            place = f", {first['place']}" if first["place"] else ""
            yield f"warning [{code}] {first['file']}{place}: {first['message']}{more}. {first['mend']}"
    yield from _waived(report)
    yield from _pastes(errors)


def _skipped_codes(report: CheckResult) -> list[str]:
    return sorted({skipped["code"] for skipped in report["skipped"]})


def _totals(report: CheckResult) -> str:
    waived = f"{len(report['waived']):,} waived, " if report["waived"] else ""
    return (
        f"Checked {counted(report['files'], 'file')} with {counted(report['rows'], 'row')}: "
        f"{counted(report['errors'], 'error')}, {counted(report['warnings'], 'warning')}, "
        f"{waived}{counted(len(_skipped_codes(report)), 'check')} skipped."
    )


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    kinds = grouped(((f"{finding['severity']} [{finding['code']}]", finding["mend"]), finding) for finding in findings)
    for (label, mend), group in kinds.items():
        files = [finding["file"] for finding in group]
        is_many = len(group) > _FILES_SHOWN
        if is_many and len({(finding["message"], finding["place"]) for finding in group}) == 1:
            yield f"{label} {first_few(files)}: {group[0]['message']}. {mend}"
            continue
        is_cut = is_many and label.startswith("warning")
        for finding in group[:1] if is_cut else group:
            yield f"{label} {finding['file']}: {finding['message']}"
            place = finding["place"]
            if finding["count"] > 1:
                yield f"    {finding['count']:,} times" + (f", first at {place}" if place else "")
            elif place:
                yield f"    at {place}"
        if is_cut:
            yield f"    and {len(group) - 1:,} more, in {first_few(list(dict.fromkeys(files[1:])))}"
        yield f"    mend: {mend}"


def _waived(report: CheckResult) -> Iterator[str]:
    kinds = grouped(((finding["code"], finding["reason"]), finding) for finding in report["waived"])
    for (code, reason), (first, *others) in kinds.items():
        more = f" and {len(others):,} more like it" if others else ""
        yield f"waived [{code}] {first['file']}: {first['message']}{more}. Reason: {reason}"


def _pastes(findings: Sequence[Finding]) -> Iterator[str]:
    """One block of YAML, without indentation, so that it can be pasted as it stands."""
    from behaviorkit.checks.findings import waiver_lines

    blocks = []
    for finding in findings:
        blocks += [(finding["code"], block) for block in re.split(r"\n(?=\S)", finding["paste"]) if block]
    pastes = []
    for code, group in grouped(blocks).items():
        waivers = {paste for paste in group if paste.startswith("waive:")}
        pastes += group if len(waivers) <= _FILES_SHOWN else [*sorted(set(group) - waivers), waiver_lines(code)]
    if pastes:
        yield "To map or accept these, read the lines below, and add those that are right to metadata/dataset.yaml:"
    for key, items in grouped(paste.partition("\n")[::2] for paste in dict.fromkeys(pastes)).items():
        yield key
        yield from items


# A release.


def verification(result: ReleaseResult) -> Iterator[str]:
    """What the checks found in a staged release, how it was read back, and what changed since the last one."""
    from behaviorkit.release import diff_wording

    report = result["check"]
    yield from report_briefly(report)
    yield _totals(report) + (" --json lists every file and place." if report["findings"] else "")
    in_part = f" ({len(result['streamed'])} only in part, for their size)" if result["streamed"] else ""
    record_sets = counted(result["record_sets"], "RecordSet")
    yield f"load_dataset loaded every config{in_part}, and mlcroissant read {record_sets}."
    if changes := result["diff"]:
        yield f"\nSince {diff_wording.revision_name(changes['old'])}:"
        for line in diff_wording.summary(changes):
            yield f"  {line}"
        yield changes["verdict"]


def next_step(result: ReleaseResult) -> Iterator[str]:
    if result["repo"] is None:
        yield "Nothing was sent, and Croissant's URLs are relative. To publish, add --repo OWNER/NAME --push."
        return
    amount = _amount(result["files"], result["bytes"])
    yield f"A push to {result['repo']} would send at most {amount}, and tag them {result['tag']}."
    refusal = result["refusal"]
    yield f"A push would be refused. {refusal}" if refusal else "Nothing was sent. To publish, add --push."


def commits(plan: PushPlan) -> bool:
    return bool(plan["added"] or plan["changed"] or plan["deleted"])


def push_plan(plan: PushPlan, rewritten: list[str]) -> Iterator[str]:
    state = f"main at {plan['parent']}" if plan["parent"] else "to be created"
    yield f"\nPlan for {plan['repo']} ({'private' if plan['private'] else 'public'}, {state}), as {plan['user']}:"
    added = plan["added"]
    sent = added | plan["changed"]
    for path, size in sent.items():
        remark = ", without its pandas index" if path in rewritten else ""
        yield f"  {'add   ' if path in added else 'change'}  {path} ({decimal(size)}{remark})"
    for path, reason in plan["deleted"].items():
        yield f"  delete  {path} ({reason})"
    for path in plan["kept"]:
        yield f"  keep    {path} (not in the release)"
    yield (
        f"{len(added):,} added, {len(plan['changed']):,} changed, {len(plan['deleted']):,} deleted, "
        f"{plan['unchanged']:,} unchanged: {_amount(len(sent), sum(sent.values()))} to send."
    )
    if plan["as_pull_request"]:
        yield "They go into a pull request. The main branch stays as it is, and no tag is made."
    else:
        yield f"The tag {plan['tag']} {'exists already' if plan['tag_exists'] else 'will be created'}."


def push_result(plan: PushPlan, pushed: PushResult) -> Iterator[str]:
    from behaviorkit.release.push import finishing_command

    request = pushed["pull_request"]
    record_sets = pushed["record_sets"]
    if request:
        yield f"\nThe release waits in {request}"
    else:
        verb = "now holds" if commits(plan) else "already held"
        yield f"\n{plan['repo']} {verb} {plan['tag']}: main is at {pushed['commit']}."
    read = "" if record_sets is None else f", {record_sets:,} RecordSets by their public URLs"
    yield f"Verified from the Hub: {pushed['files']:,} hashes, {pushed['configs']:,} configs{read}."
    if request:
        yield f"Croissant's URLs need the tag {plan['tag']}. After the merge, someone with write access runs:"
        yield f"  {finishing_command(plan['repo'])}"
    elif read and commits(plan) and plan["parent"]:
        yield f"To roll back, restore commit {plan['parent']}."


def _amount(files: int, size: int) -> str:
    return f"{counted(files, 'file')} ({decimal(size)})"
