"""Find the parts of a model's reply: its reasoning, what it marks as final, and its keys and values in each form.

Every scan takes time in proportion to the text. JSON repair libraries complete what was cut off, and keep the last of
two values; a scorer must do neither.
"""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from behaviorkit.run.form import PROBABILITIES, Pairs

_TOPIC = r"(?:think(?:ing)?|thoughts?|reason(?:ing)?|scratch_?pad|analysis|reflection|monologue)"
_NAME = rf"(?:[a-z]{{1,12}}+[:_-]){{0,2}}{_TOPIC}(?:[_-](?:process|content|steps))?"
"""Such as think, seed:think, inner_monologue, chain_of_thought or thought_process."""
_MARKS = (
    # How reasoning opens, and how it closes.
    (rf"<{_NAME}(?: [\w-]{{1,30}}+=[^<>]{{0,200}}+)?>", rf"</{_NAME}>"),
    (r"\[think(?:ing)?\]", rf"\[/{_TOPIC}\]"),  # Mistral
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (rf"<\|(?:begin_of_|start_)?{_TOPIC}\|>", rf"<\|(?:end_of_|end_|/){_TOPIC}\|>"),  # OpenThinker, Cohere
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final"),  # gpt-oss
    (r"<\|channel>", r"<channel\|>"),  # Gemma 4
)
_OPENS = "|".join(opening for opening, _ in _MARKS)
_CLOSES = "|".join(closing for _, closing in _MARKS)
_REASONING_START = re.compile(_OPENS, re.IGNORECASE)
_REASONING_MARK = re.compile(f"{_OPENS}|{_CLOSES}", re.IGNORECASE)
"""Every choice begins with a sign, which lets `re` skip quickly over prose."""
_BARE_CHANNEL = re.compile(r"(?i:analysis)(?:(?=[^\sa-z:])|(?=.*assistantfinal))", re.DOTALL)
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>")
_BOXED = re.compile(r"\\boxed\s?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]{0,300}+\}){0,300}+\}){0,300}+)\}")
_LATEX = re.compile(r"\\(?:text|math)[a-z]{0,4}\{([^{}]*+)\}|\\([{}_%$& ])")
_FINAL = re.compile(
    r"<(?P<tag>(?:final_?)?answer)>(?P<inside>(?:(?!</?(?P=tag)>).)*+)"
    r"|\bfinal[ _\xa0](?:answer|prediction|choice|decision|verdict|label|direction)\b"
    r"[*_]*+(?: is\b:?| ?[:=–—-]|\s*?\n)",
    re.IGNORECASE | re.DOTALL,
)
_CLOSING_ANSWER = re.compile(
    r"(?:^|[.!?,;:—–]|\b(?:so|thus|therefore|hence|i think|i believe)\b)[ *_]*+(?:that )?"
    r"(?:the|my) answer is\b[:*_]*+\s*+([^\n]++)\Z",
    re.IGNORECASE | re.MULTILINE,
)
"""It must begin its clause, which "I doubt that the answer is yes" does not."""
_TOKEN = re.compile(
    r"""
    [{}]
    | \b(?P<key>[A-Za-z][\w -]{0,40}+) ["'”’]? \s*+ [:=] \s*+
      (?: (?P<either>["'“][^"'”\n]{0,100}+["'”] \s?(?:or|/|\|)\s? ["'“][^"'”\n]{0,100}+["'”])
        | "(?P<double>(?:[^"\\]|\\.)*+)"?
        | “(?P<curly>[^”\n]*+)”?
        | ['‘](?P<single>(?:[^'’\n]|['’](?![ \t]*+(?:[,}\r\n]|//|\Z)))*+)['’]?
        | (?P<bare>(?:[^,{}\n"/\#]|(?<=\d),(?=\d)|/(?!/))*+)
      )
    """,
    re.VERBOSE | re.DOTALL,
)
_FLAT_OBJECT = re.compile(r"\{([^{}]{0,5000}+)\}")
_SHARE = re.compile(r"""\s*+(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)'|([^:,]*+))\s*+:\s*+("[^"]*+"|[^,]*+),?""")
_ELEMENT = re.compile(r"<([A-Za-z][\w-]{0,40}+)>([^<>]*+)</\1>")
_LINE = re.compile(r"""^[ \t>*#`"-]*+([A-Za-z][\w -]{0,40}+)[*`"]*+[ \t]*+[:=][ \t*]*+(.*)""", re.MULTILINE)
_TABLE = re.compile(r"^(.*\|.*+)\n[ \t|:]*+-[ \t\r|:-]*+\n((?:[^\n|]*+\|.*+\n?)++)", re.MULTILINE)


def without_reasoning(reply: str) -> tuple[str, bool]:
    """What is left of a reply without the text that is marked as reasoning, and whether that never ended."""
    # gpt-oss's channels run together, as in `assistantfinal`, where a server drops the special tokens.
    if _BARE_CHANNEL.match(reply):
        reply = "<think>" + reply
    if "assistantfinal" in reply.lower():
        reply = re.sub("(?i)assistantfinal", "</think>", reply)
    kept: list[str] = []
    start = 0
    opened: list[str] = []  # the mark that opened the reasoning, then the latest one inside it
    for mark in _REASONING_MARK.finditer(reply):
        written = mark[0].lower()
        if _REASONING_START.match(written):
            if not opened:
                kept.append(reply[start : mark.start()])
            opened = [*opened[:1], written]
        elif not opened:
            kept.clear()  # some chat templates open the block themselves, so that the reply only closes it
        elif written.replace("/", "") in opened[1:] and opened[0] != opened[1]:
            opened.pop()
        else:
            opened.clear()
        start = mark.end()
    if not opened:
        kept.append(reply[start:])
    text = "\n".join(kept).replace("<|start|>assistant", "")
    return _SPECIAL_TOKEN.sub("\n", text).strip(), bool(opened)


def unwrapped(text: str) -> str:
    """The text without the quotes of a JSON string around it, and with each LaTeX box as an answer tag."""
    if text.startswith('"') and text.endswith('"'):
        with suppress(ValueError):
            text = json.loads(text)
    return _BOXED.sub(lambda box: "<answer>" + _LATEX.sub(r"\1\2", box[1]) + "</answer>", text)


def json_pairs(text: str) -> Pairs | None:
    """The keys and values, at any depth, of a text that is one valid JSON object. None for any other text."""
    if text.startswith("{"):
        try:
            members, end = _DECODER.raw_decode(text)
            return None if text[end:].strip() else pairs_of(members)
        except (ValueError, RecursionError):
            return None
    return None


class _Members(list[tuple[str, Any]]):
    """A JSON object's members, among which a key may come twice."""


_CONTAINERS = (dict, list)
_DECODER = json.JSONDecoder(object_pairs_hook=_Members)


def pairs_of(value: dict[str, Any] | _Members) -> Pairs:
    members = value.items() if isinstance(value, dict) else value
    pairs: Pairs = []
    for name, member in members:
        name = as_key(name)
        if not isinstance(member, _CONTAINERS):
            pairs.append((name, member))
        elif name == PROBABILITIES:
            # Arrow gives a map as a list of tuples.
            is_mapping = isinstance(member, dict) or all(isinstance(item, tuple) for item in member)
            pairs.append((name, dict(member) if is_mapping else member))
        elif isinstance(member, dict | _Members):
            pairs += pairs_of(member)
        else:
            inner = []
            for item in member:
                if isinstance(item, dict | _Members):
                    inner += pairs_of(item)
            pairs += inner or [(name, member)]
    return pairs


class Scanned(NamedTuple):
    """A text with what it holds in braces, however loosely that is written."""

    text: str
    closed: Pairs
    unclosed: Pairs
    """From an object that never closes, without a value that the text ends in."""
    is_cut: bool
    """The text ends inside an object that has a key."""
    spans: list[tuple[int, int]]
    """Where the outermost closed objects stand."""
    prose: str
    """The text with those objects blanked."""


def scan(text: str) -> Scanned:
    closed: Pairs = []
    stack: list[tuple[int, Pairs]] = []
    spans: list[tuple[int, int]] = []
    at = 0
    while True:
        if not stack:
            at = text.find("{", at)  # outside an object only a brace counts, or an apostrophe would open a string
        token = at >= 0 and _TOKEN.search(text, at)
        if not token:
            break
        at = token.end()
        if token[0] == "{":
            stack.append((token.start(), []))
        elif token[0] == "}":
            start, pairs = stack.pop()
            closed += pairs
            while spans and spans[-1][0] > start:
                spans.pop()
            if closed:
                spans.append((start, at))
        else:
            key = as_key(token["key"])
            _, pairs = stack[-1]
            if key == PROBABILITIES and (inner := _FLAT_OBJECT.match(text, at)):
                pairs.append((key, _shares(inner[1])))
                at = inner.end()
            else:
                pairs.append((key, _value(token)))
    unclosed: Pairs = []
    for _, pairs in stack:
        unclosed += pairs
    is_cut = bool(unclosed)
    if at == len(text) and text[-1:].isalnum():
        del unclosed[-1:]
    return Scanned(text, closed, unclosed, is_cut, spans, _blanked(text, spans))


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    parts = []
    last = 0
    for start, end in spans:
        parts += [text[last:start], " " * (end - start)]
        last = end
    return "".join(parts) + text[last:]


def _shares(members: str) -> dict[str, str]:
    shares = {}
    at = 0
    while share := _SHARE.match(members, at):
        double, single, bare, value = share.groups("")
        label = _unescaped(double) or single or bare
        shares[label] = value.strip()
        at = share.end()
    return shares


def _value(token: re.Match[str]) -> str:
    if token["double"]:
        return _unescaped(token["double"])
    return token[token.lastgroup or "bare"].replace("\\'", "'")


def _unescaped(text: str) -> str:
    if "\\" in text:
        with suppress(ValueError):
            return json.loads(f'"{text}"', strict=False)
    return text.replace("\\'", "'")


def final_spans(prose: str) -> list[tuple[int, int]]:
    """Where each answer that is marked as final stands: inside its tags, or from its heading to the next mark."""
    lowered = prose.lower()
    if "final" not in lowered and "answer>" not in lowered:
        return []
    spans = []
    end = len(prose)
    for mark in reversed(list(_FINAL.finditer(prose))):
        spans.append(mark.span("inside") if mark["tag"] else (mark.end(), end))
        end = mark.start()
    return spans[::-1]


def closing_answer(prose: str) -> str | None:
    """The X of a text that ends with "the answer is X"."""
    ending = prose.rstrip()
    found = _CLOSING_ANSWER.search(ending, max(len(ending) - 400, 0))
    return found[1] if found else None


def elements(prose: str) -> Pairs:
    """From XML such as `<choice>yes</choice>`."""
    return [(as_key(name), value) for name, value in _ELEMENT.findall(prose)]


def table(prose: str) -> Pairs:
    """From a Markdown table: one row under its keys, or a key and a value in each row."""
    if "|" not in prose or "-" not in prose:
        return []
    pairs: Pairs = []
    for header, body in _TABLE.findall(prose):
        rows = [_cells(line) for line in body.splitlines()]
        if len(rows) == 1:
            pairs += zip(map(as_key, _cells(header)), rows[0], strict=False)
        pairs += [(as_key(row[0]), row[1]) for row in rows if len(row) == 2]
    return pairs


def _cells(line: str) -> list[str]:
    return [cell.strip(" *`\r") for cell in line.strip().strip("|").split("|")]


def lines(prose: str) -> Pairs:
    """From lines such as `**Choice:** yes`."""
    return [(as_key(key), value.strip(" \t\r,")) for key, value in _LINE.findall(prose)]


@lru_cache(maxsize=1024)
def as_key(text: str) -> str:
    key = re.sub("[ -]", "_", str(text)[:60].strip().lower())
    return re.sub("^(?:final|predicted)_", "", key)
