"""Read the answer in a model's reply. These rules apply in order, and nothing is guessed.

1. Text that is marked as reasoning never counts.
2. A reply that was cut off counts only if it opens with its answer.
3. An answer that is marked as final beats any draft.
4. The answer is in the first of these forms that has one: JSON, XML, a table, labelled lines, a label alone.
5. If no form has one, a reply may end with "the answer is X".
6. Two different labels give no answer.
"""

import re
from functools import cache

from behaviorkit.run.form import Answer, Form, Offered, Pairs, fold, is_given
from behaviorkit.score import reply_parts
from behaviorkit.score.reply_parts import Objects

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
    if (pairs := reply_parts.json_pairs(reply)) is None:
        text, still_reasoning = reply_parts.without_reasoning(reply)
        cut_off = cut_off or still_reasoning
        pairs = None if cut_off else reply_parts.json_pairs(text.removeprefix("```json").strip("`\r\n "))
    if pairs is not None:
        answer = form.settle(pairs, offered)
    else:
        text = reply_parts.unwrapped(text)
        objects = reply_parts.objects(text)
        if cut_off or objects.is_cut:
            return _read_cut_off(form, text, objects, offered)
        answer = _read_whole(form, text, objects, offered)
        has_probability = answer.probabilities or (form.threshold and form.threshold.name in answer.numbers)
        if answer.failure == "missing" and not has_probability:
            answer = _with_closing_answer(form, answer, objects.prose, offered)
    if answer.failure == "missing":
        return answer._replace(failure="unreadable" if reply.strip() else "empty")
    return answer


def _with_closing_answer(form: Form, answer: Answer, prose: str, offered: Offered) -> Answer:
    """In prose, X counts only if the whole of it is a label on offer."""
    said = reply_parts.closing_answer(prose)
    label = said and form.label.match(fold(said), form.label.values if offered is None else offered)
    return Answer(label, answer.numbers) if label else answer


def _read_cut_off(form: Form, text: str, objects: Objects, offered: Offered) -> Answer:
    start = _OPENING.match(text).end()  # type: ignore[union-attr]
    if text.startswith("{", start):
        opening = text[start : objects.spans[0][1] if objects.spans else start]
    else:
        opening = text[start:].partition("\n")[0].partition("</answer>")[0]
        is_draft_inside = bool(objects.spans) and objects.spans[0][0] < start + len(opening)
        opening = "" if is_draft_inside or "<answer>" in opening else opening
    first = _read_forms(form, opening, reply_parts.objects(opening), offered)
    if first.failure == "missing" and not (first.numbers and opening.endswith("}")) and not first.probabilities:
        return Answer(failure="cut_off")
    # What follows the answer cannot replace it, but it can put it in doubt.
    text = _UNFINISHED_NUMBER.sub("", text) if first.label in form.label.values else text
    whole = _read_whole(form, text, reply_parts.objects(text), offered)
    if (
        whole.label != first.label
        or form.settle([*objects.closed, *objects.unclosed], offered).failure == "conflicting"
    ):
        return Answer(failure="conflicting")
    return whole._replace(failure="unreadable") if whole.failure == "missing" else whole


def _read_whole(form: Form, text: str, objects: Objects, offered: Offered) -> Answer:
    spans = [span for span in reply_parts.final_spans(objects.prose) if _has_content(text[slice(*span)], offered)]
    unmarked = _read_forms(form, text, objects, offered)
    if not spans:
        return unmarked
    finals = [_read_part(form, text[start:end], offered, is_marked=True) for start, end in spans]
    finals = [answer for answer in finals if answer.failure != "missing"] or finals
    if len({answer.label for answer in finals}) > 1:
        return Answer(failure="conflicting")
    answer = finals[-1]
    # The numbers may stand outside the mark, as in `<answer>yes</answer><confidence>0.9</confidence>`.
    for other in (_read_part(form, text[spans[-1][1] :], offered), unmarked) if answer.label else ():
        if other.label == answer.label or other.failure == "missing":
            shares = other.probabilities if answer.probabilities is None else answer.probabilities
            answer = Answer(answer.label, {**other.numbers, **answer.numbers}, None, shares)
    return answer


def _has_content(part: str, offered: Offered) -> bool:
    part = part.strip(" \t\r\n*$\\[]()")
    return is_given(part, offered) or "</" in part


def _read_part(form: Form, part: str, offered: Offered, is_marked: bool = False) -> Answer:
    return _read_forms(form, part, reply_parts.objects(part), offered, is_marked)


def _read_forms(form: Form, text: str, objects: Objects, offered: Offered, is_marked: bool = False) -> Answer:
    """The answer in the first form that has one. Its failure is "missing" if none has."""
    answer = form.settle(objects.closed, offered)
    if answer.failure != "missing" or answer.numbers or answer.probabilities is not None:
        after = text[objects.spans[-1][1] :]
        later = form.settle(_prose_pairs(form, after), offered).label if answer.label and after.strip() else None
        is_other = later != answer.label and later in (form.label.values if offered is None else offered)
        return Answer(failure="conflicting") if is_other else answer
    pairs = _prose_pairs(form, objects.prose)
    answer = form.settle(pairs, offered)
    if answer.failure != "missing":
        return answer
    line = objects.prose.lstrip(" \t\r\n*#>`:").partition("\n")[0][:300]
    label = form.label.read(line, offered)
    # Where any label may be right, only a mark can tell one from other words.
    is_known = label in (form.label.values if offered is None else offered)
    if is_marked and label and (is_known or (len(label.split()) <= 4 and ":" not in label and is_given(label))):
        label = label if is_known else label.strip(' .*`"')
    elif not is_known or (_COMMA_OF_PROSE.match(line) and "," not in str(label)):
        return answer
    return form.settle([(form.label.name, label), *pairs, *_numbers_in(form, line)], offered)


def _prose_pairs(form: Form, prose: str) -> Pairs:
    pairs = [*reply_parts.elements(prose), *reply_parts.table(prose), *reply_parts.lines(prose)]
    remarks = [value for key, value in pairs if key == form.label.name or key in form.label.aliases]
    return pairs + [pair for remark in remarks for pair in _numbers_in(form, remark)]


def _numbers_in(form: Form, remark: str) -> Pairs:
    """The numbers that a label's own line names, as in `Yes (confidence 0.9)`."""
    return _named_number(form).findall(fold(remark[:300])) if form.all_numbers else []


@cache
def _named_number(form: Form) -> re.Pattern[str]:
    names = "|".join(name for number in form.all_numbers for name in (number.name, *number.aliases))
    return re.compile(rf"\b({names})\b[ *:=]*+(?:of |is )?(\$?[\d.,]*\d[%k]?)(?![\w/.,]?\d|\w| ?(?:-|–|to|or) ?\d)")
