"""Each label's probability, from a chat model's log-probabilities at the token where its answer begins."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from behaviorkit.base.log_values import JsonObject, objects
from behaviorkit.chat import Reply
from behaviorkit.run.form import Form, fold
from behaviorkit.score import replies

_NOT_FOUND = "no probabilities, since no token was found at which a label on offer begins"
_ALIKE = "no probabilities, since two labels begin with the same token"
_AROUND_A_LABEL = " *_`\"':,.!{}[]()"
_MOST_SHARED = 0.1
"""A token that begins two labels is passed over if it has at most this share of what each has alone."""
_MOST_MENTIONS = 200


def with_probabilities(form: Form, outcomes: Sequence[str] | None, reply: Reply, tokens: Sequence[JsonObject]) -> Reply:
    """The reply with its labels' probabilities, or with a note on why it has none. `tokens` is `logprobs.content`."""
    labels = [fold(label) for label in outcomes or form.label.values]
    start = _start_of_answer(form, labels, reply)
    token = None if start is None else _token_at(str(reply.response), start, tokens)
    if token is None:
        return replace(reply, note=_NOT_FOUND)

    own = dict.fromkeys(labels, 0.0)
    shared: dict[str, float] = defaultdict(float)
    for text, probability in _candidates(token):
        begun = [label for label in labels if _begins(label, text)]
        for label in begun:
            totals = own if len(begun) == 1 else shared
            totals[label] += probability
    total = sum(own.values())
    if any(shared[label] > _MOST_SHARED * own[label] for label in labels):
        return replace(reply, note=_ALIKE)
    if not total:
        return replace(reply, note=_NOT_FOUND)
    return replace(reply, probabilities={label: own[label] / total for label in labels})


def _start_of_answer(form: Form, labels: Collection[str], reply: Reply) -> int | None:
    """The first mention of the reply's label that decides its answer: with another label there, it reads otherwise.

    So a mention in a rationale or a draft is passed over, by the very rules by which the reply is scored.
    """
    text = str(reply.response)
    is_cut_off = reply.status == "cut_off"
    label = replies.read(form, text, labels, is_cut_off).label
    others = [other for other in labels if other != label]
    if not (label and others):
        return None
    mentions = list(re.finditer(rf"(?<![^\W_]){re.escape(label)}(?![^\W_])", text, re.IGNORECASE))
    for mention in mentions[-_MOST_MENTIONS:]:
        changed = text[: mention.start()] + others[0] + text[mention.end() :]
        answer = replies.read(form, changed, labels, is_cut_off)
        if answer.label == others[0] or answer.failure == "conflicting":
            return mention.start()
    return None


def _token_at(text: str, start: int, tokens: Sequence[JsonObject]) -> JsonObject | None:
    """The token that holds this character. The tokens may also spell out reasoning that the text lacks."""
    pieces = [bytes(token.get("bytes") or _encoded(token.get("token"))) for token in tokens]
    text = text.rstrip()
    place = b"".join(pieces).rfind(_encoded(text.lstrip()))
    if place < 0:
        return None
    place += len(_encoded(text.lstrip())) - len(_encoded(text[start:]))
    for token, piece in zip(tokens, pieces, strict=True):
        place -= len(piece)
        if place < 0:
            return token
    return None


def _encoded(text: object) -> bytes:
    return str(text).encode(errors="replace")


def _candidates(token: JsonObject) -> list[tuple[str, float]]:
    """The likeliest tokens in this place, and the one that was drawn, each with its probability."""
    listed = objects(token.get("top_logprobs"))
    if all(other.get("token") != token.get("token") for other in listed):
        listed.append(token)
    candidates = []
    for candidate in listed:
        logprob = candidate.get("logprob")
        if isinstance(logprob, int | float):  # JSON has no minus infinity
            candidates.append((str(candidate.get("token")), math.exp(min(logprob, 0))))
    return candidates


def _begins(label: str, token: str) -> bool:
    """Whether a token such as ` "Inc` or `yes",` is this label or its start."""
    letters = fold(token).strip(_AROUND_A_LABEL)
    return bool(letters) and label.startswith(letters)
