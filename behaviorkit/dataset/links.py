"""The links from a Markdown page to other files of its tree."""

import functools
import posixpath
import re
from collections.abc import Callable
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.common.utils import unescapeAll

_HTML = re.compile(r"""(?<![\w-])(?:href|src)\s*=\s*["']([^"']*)["']""", re.IGNORECASE)
_TEXT = r"(?P<text>(?:[^\[\]]|\[[^\[\]]*\])*)"
_CODE = r"(?P<ticks>`+)(?:(?!\n\n).)+?(?<!`)(?P=ticks)(?!`)"
_LINK = re.compile(
    rf"{_CODE}|(?<!\\)!?\[{_TEXT}\]"
    r"""(?:\(\s*(?P<url><[^>\n]*>|(?:[^\s()]|\([^\s()]*\))*)(?:\s+(?:"[^"]*"|'[^']*'))?\s*\)|\[(?P<label>[^\[\]]*)\])?"""
    r"""|<a\s[^>]*?href\s*=\s*["'](?P<href>[^"']*)["'][^>]*>(?P<inner>.*?)</a>"""
    r"""|<img\s[^>]*?src\s*=\s*["'](?P<src>[^"']*)["'][^>]*>""",
    re.DOTALL | re.IGNORECASE,
)


def is_page(path: str) -> bool:
    return path.lower().endswith(".md")


def resolve(url: str, page: str) -> str | None:
    """The path in the tree that a link on `page` leads to; None for another site or the page itself."""
    path = unquote(re.split(r"[?#]", url)[0])
    if not path or re.match(r"[a-zA-Z][\w+.-]*:|//", url):
        return None
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), path)).lstrip("/") or "."


@functools.lru_cache(maxsize=32)  # a release reads each page several times
def urls(markdown: str) -> tuple[str, ...]:
    found = []
    for block in MarkdownIt().enable("table").parse(markdown):
        for token in (block, *(block.children or ())):
            if token.type in ("link_open", "image"):
                found.append(str(token.attrGet("href") or token.attrGet("src") or ""))
            elif token.type in ("html_block", "html_inline"):
                found += _HTML.findall(token.content)
    return tuple(found)


def unlink(markdown: str, page: str, gone: Callable[[str], bool]) -> str:
    """The page, with each link to a path that is `gone` reduced to its text. Code is left as it is."""
    found: dict[str, dict[str, dict]] = {}
    blocks = MarkdownIt().parse(markdown, found)
    references = found.get("references", {})
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", markdown)

    def is_gone(url: str) -> bool:
        path = resolve(url, page)
        return path is not None and gone(path)

    def reduce(link: re.Match[str]) -> str:
        if link["ticks"]:
            return link[0]
        if link["text"] is None:
            return (link["inner"] or "") if is_gone(link["href"] or link["src"] or "") else link[0]
        label = " ".join((link["label"] or link["text"]).split()).upper()
        url = references.get(label, {}).get("href", "") if link["url"] is None else unescapeAll(link["url"].strip("<>"))
        text = _LINK.sub(reduce, link["text"])
        start, end = (place - link.start() for place in link.span("text"))
        return text if is_gone(url) else link[0][:start] + text + link[0][end:]

    def replace(start: int, end: int, text: str) -> None:
        lines[start:end] = [text, *[""] * (end - start - 1)]

    for block in blocks:
        if block.type in ("inline", "html_block") and block.map:
            start, end = block.map
            replace(start, end, _LINK.sub(reduce, "".join(lines[start:end])))
    for reference in references.values():
        if is_gone(reference["href"]):
            start, end = reference["map"]
            replace(start, end, "")
    return "".join(lines)
