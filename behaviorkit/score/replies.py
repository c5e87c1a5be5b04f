"""Read the answer in a model's reply. These rules apply in order, and nothing is guessed.

1. Text that is marked as reasoning never counts.
2. A reply that was cut off counts only if it opens with its answer.
3. An answer that is marked as final beats any draft.
4. The answer is in the first of these forms that has one: JSON, XML, a table, labelled lines, a label alone.
5. If no form has one, a reply may end with "the answer is X".
6. Two different labels give no answer.
"""

import re
from collections.abc import Collection
from functools import cache

from behaviorkit.run.form import Answer, Form, Offered, Pairs, fold, is_given
from behaviorkit.score import reply_parts
from behaviorkit.score.reply_parts import Scanned, json_pairs, scan

MAX_REPLY = 1_000_000
"""Characters. A longer reply is unreadable."""

_OPENING = re.compile(r"(?:[\s`*#>\[$]++|json\b|<answer>|(?:final )?answer[*:]++(?=\s*+[\n{`]))*+", re.IGNORECASE)
"""What may stand before an answer that a reply opens with."""
_UNFINISHED_NUMBER = re.compile(r"(?<=[:= ])[\d.,$]{1,30}\Z")
_COMMA_OF_PROSE = re.compile(r"[^(.!—–]*?, (?!because|since|as |given|based|with|confidence|amount)")
"""In "No, I cannot say", the first word is no label."""


def read(form: Form, reply: str, offered: Offered = None, cut_off: bool = False) -> Answer:
    """The answer in a reply. `offered` is the row's own labels, and `cut_off` says that the token limit ended it."""
    if len(reply) > MAX_REPLY:
        return Answer(failure="unreadable")
    pairs = json_pairs(reply)
    if pairs is None:
        text, still_reasoning = reply_parts.without_reasoning(reply)
        cut_off = cut_off or still_reasoning
        if not cut_off:
            pairs = json_pairs(text.removeprefix("```json").strip("`\r\n "))
    if pairs is not None:
        answer = form.settle(pairs, offered)
    else:
        whole = scan(reply_parts.unwrapped(text))
        if cut_off or whole.is_cut:
            answer = _read_cut_off(form, whole, offered)
        else:
            answer = _or_closing_answer(form, _read_whole(form, whole, offered), whole.prose, offered)
    if answer.failure == "missing":
        return answer._replace(failure="unreadable" if reply.strip() else "empty")
    return answer


def _known(form: Form, offered: Offered) -> Collection[str]:
    return form.label.values if offered is None else offered


def _or_closing_answer(form: Form, answer: Answer, prose: str, offered: Offered) -> Answer:
    """Where no form had an answer, the X of "the answer is X" counts if the whole of it is a label on offer."""
    if answer.failure != "missing" or answer.probabilities:
        return answer
    if form.threshold and form.threshold.name in answer.numbers:
        return answer
    said = reply_parts.closing_answer(prose)
    label = said and form.label.match(fold(said), _known(form, offered))
    return Answer(label, answer.numbers) if label else answer


def _read_cut_off(form: Form, reply: Scanned, offered: Offered) -> Answer:
    opening = _opening(reply)
    first = _read_forms(form, scan(opening), offered)
    has_whole_numbers = first.numbers and opening.endswith("}")
    if first.failure == "missing" and not has_whole_numbers and not first.probabilities:
        return Answer(failure="cut_off")
    # What follows the answer cannot replace it, but it can put it in doubt.
    text = reply.text
    if first.label in form.label.values:
        text = _UNFINISHED_NUMBER.sub("", text)
    whole = _read_whole(form, scan(text), offered)
    in_objects = form.settle(reply.closed + reply.unclosed, offered)
    if whole.label != first.label or in_objects.failure == "conflicting":
        return Answer(failure="conflicting")
    return whole


def _opening(reply: Scanned) -> str:
    """The object or the line that a reply opens with. Nothing, if that is unfinished or holds a draft."""
    text = reply.text
    start = _OPENING.match(text).end()  # type: ignore[union-attr]
    if text.startswith("{", start):
        return text[start : reply.spans[0][1]] if reply.spans else ""
    line = text[start:].partition("\n")[0].partition("</answer>")[0]
    holds_object = reply.spans and reply.spans[0][0] < start + len(line)
    return "" if holds_object or "<answer>" in line else line


def _read_whole(form: Form, reply: Scanned, offered: Offered) -> Answer:
    unmarked = _read_forms(form, reply, offered)
    finals = []
    for start, end in reply_parts.final_spans(reply.prose):
        part = reply.text[start:end]
        if "</" in part or is_given(part.strip(" \t\r\n*$\\[]()"), offered):
            finals.append(_read_forms(form, scan(part), offered, is_marked=True))
            last_end = end
    if not finals:
        return unmarked
    finals = [answer for answer in finals if answer.failure != "missing"] or finals
    if len({answer.label for answer in finals}) > 1:
        return Answer(failure="conflicting")
    label, numbers, failure, shares = finals[-1]
    if label:
        # The numbers may stand outside the mark, as in `<answer>yes</answer><confidence>0.9</confidence>`.
        for other in (_read_forms(form, scan(reply.text[last_end:]), offered), unmarked):
            if other.label == label or other.failure == "missing":
                numbers = {**other.numbers, **numbers}
                if shares is None:
                    shares = other.probabilities
    return Answer(label, numbers, failure, shares)


def _read_forms(form: Form, part: Scanned, offered: Offered, is_marked: bool = False) -> Answer:
    """The answer in the first form that has one. Its failure is "missing" if none has."""
    known = _known(form, offered)
    answer = form.settle(part.closed, offered)
    if answer.failure != "missing" or answer.numbers or answer.probabilities is not None:
        after = part.text[part.spans[-1][1] :]
        if answer.label and after.strip():
            later = form.settle(_prose_pairs(form, after), offered).label
            if later != answer.label and later in known:
                return Answer(failure="conflicting")
        return answer
    pairs = _prose_pairs(form, part.prose)
    answer = form.settle(pairs, offered)
    if answer.failure != "missing":
        return answer
    line = part.prose.lstrip(" \t\r\n*#>`:").partition("\n")[0][:300]
    label = form.label.read(line, offered)
    if label is None:
        return answer
    if label in known:
        if not is_marked and _COMMA_OF_PROSE.match(line) and "," not in label:
            return answer
    elif is_marked and len(label.split()) <= 4 and ":" not in label and is_given(label):
        label = label.strip(' .*`"')  # where any label may be right, only a mark can tell one from other words
    else:
        return answer
    return form.settle([(form.label.name, label), *pairs, *_numbers_in(form, line)], offered)


def _prose_pairs(form: Form, prose: str) -> Pairs:
    pairs = reply_parts.elements(prose) + reply_parts.table(prose) + reply_parts.lines(prose)
    numbers = []
    for key, value in pairs:
        if key == form.label.name or key in form.label.aliases:
            numbers += _numbers_in(form, value)
    return pairs + numbers


def _numbers_in(form: Form, remark: str) -> Pairs:
    """The numbers that a label's own line names, as in `Yes (confidence 0.9)`."""
    return _named_number(form).findall(fold(remark[:300])) if form.all_numbers else []


@cache
def _named_number(form: Form) -> re.Pattern[str]:
    keys = []
    for number in form.all_numbers:
        keys += [number.name, *number.aliases]
    names = "|".join(keys)
    return re.compile(rf"\b({names})\b[ *:=]*+(?:of |is )?(\$?[\d.,]*\d[%k]?)(?![\w/.,]?\d|\w| ?(?:-|–|to|or) ?\d)")
