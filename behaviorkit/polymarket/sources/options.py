"""What a user says of a build's input: which files, how to read them, and which wallets."""

import hmac
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from behaviorkit.base.errors import InputError
from behaviorkit.base.output import require_settled
from behaviorkit.dataset.declarations import BUILD_RECORD
from behaviorkit.dataset.tree import input_files
from behaviorkit.files import fold, open_rows, read_json, read_records, read_text
from behaviorkit.files.opening import InputFile, require_encoding
from behaviorkit.files.rows import as_text
from behaviorkit.polymarket.sources.identifiers import ADDRESS, ROUNDED

KEEP, DROP = "keep", "drop"
WHOLE, MILLIONTHS = "whole", "millionths"
_HEX = re.compile(r"(?:0x)?([0-9a-f]{40,})", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"^(\.|~\$|_SUCCESS$|_(common_)?metadata$|readme\b|licen[sc]e\b|thumbs\.db$|desktop\.ini$)"
    r"|\.(md|py|ipynb|sh|log|crc|png|jpe?g|pdf|ya?ml|toml)$",
    re.IGNORECASE,
)
BAD_ROWS = "bad_rows.jsonl"
"""At the root of a built tree, from where no release ships it."""
_WRITTEN = ("dataset", "benchmark", "metadata", "docs", "croissant.json", BAD_ROWS)
_WALLET_COLUMNS = ("wallet", "wallets", "wallet_address", "proxyWallet", "address", "addresses", "user", "maker")
_WALLET = re.compile(r"[\w.:@-]+")
"""A table of a user's own may give its wallets any plain names."""


@dataclass(frozen=True)
class ReadOptions:
    """How `build` reads files of fills, where the files do not settle it themselves."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, to the file's."""
    wallet: str | None = None
    """Whose rows a file without a wallet column holds."""
    skip_bad_rows: bool = False
    key: bytes | None = field(default=None, repr=False)
    """With a key, addresses and transaction hashes are replaced by keyed hashes."""
    decimal_mark: str | None = None
    """A point or a comma, for files whose own numbers do not show which."""
    date_order: str | None = None
    """dmy or mdy, for files whose own dates do not show which."""
    encoding: str | None = None
    """The encoding of text files that are not in Unicode, such as cp1250."""
    market_from_name: bool = False
    """Take the market of a file that has no column for it from the file's name."""
    amounts: str | None = None
    """whole or millionths, for files whose amounts look like millionths."""
    equal_rows: str | None = None
    """keep or drop, for all the equal rows of each Data API dump."""

    def __post_init__(self) -> None:
        require_encoding(self.encoding)
        for flag, value, first, second in (
            ("--decimal-mark", self.decimal_mark, ".", ","),
            ("--date-order", self.date_order, "dmy", "mdy"),
            ("--amounts", self.amounts, WHOLE, MILLIONTHS),
            ("--equal-rows", self.equal_rows, KEEP, DROP),
        ):
            if value not in (None, first, second):
                raise InputError(f'{flag} is "{value}". Pass "{first}" or "{second}".')
        if self.wallet is not None and not _WALLET.fullmatch(self.wallet.strip()):
            raise InputError(f'--wallet is "{self.wallet}". Pass one address, as in 0x1a2b...')

    def hide(self, value: str, digits: int) -> str:
        """The pseudonym of a lower-case address (40 digits) or hash (64), or the value itself without a key."""
        if self.key is None:
            return value
        return "0x" + hmac.digest(self.key, value.encode(), "sha256").hex()[:digits]

    def scrub(self, text: str) -> str:
        """Free text, such as a file's name, with all that looks like an address or a hash hidden."""
        if self.key is None:
            return text
        return _HEX.sub(lambda found: self.hide(f"0x{found[1].lower()}", len(found[1])), text)


def list_files(paths: Sequence[Path], out: Path | None = None) -> list[Path]:
    """The files that are named and the data files in the folders that are, each once, in the order of their paths.

    A built tree inside a folder is passed over. So is what a build writes in `out`, and naming that is an error.
    """
    if not paths:
        raise InputError("No input was given. Name files or folders of fills.")
    written = [out.resolve() / name for name in _WRITTEN] if out else []

    def is_output(path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, written))

    def is_left_out(path: Path) -> bool:
        is_built = os.path.isfile(path / BUILD_RECORD)
        return bool(_NOT_DATA.search(path.name)) or is_built or _is_record(path) or is_output(path)

    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if is_output(path):
            raise InputError(f"{path} is a part of {out}, which this build replaces. Choose another --out.")
        require_settled(path)
        files = list(input_files(path, is_left_out)) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: the folder is empty, or holds no data files. Check the path.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return [found[key] for key in sorted(found)]


def _is_record(path: Path) -> bool:
    """Whether this is the note that `fetch` or `simulate` leaves beside its data."""
    if path.suffix != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(rb'\s*\{\s*"format_version"', file.read(64)) is not None


def read_wallet_list(path: Path, options: ReadOptions) -> list[str]:
    """The wallets in a plain list, a JSON list or a table with a wallet column: lower case, and each once."""
    cells = [(line, text.strip().lower()) for line, text in _wallet_cells(InputFile(path, options.encoding))]
    is_on_chain = any(ADDRESS.fullmatch(text) for _, text in cells)
    form = ADDRESS if is_on_chain else _WALLET
    wallets: dict[str, None] = {}
    for line, text in cells:
        if ADDRESS.fullmatch(f"0x{text}"):
            text = f"0x{text}"
        if re.match(ROUNDED, text):
            raise InputError(
                f'{path}, line {line}: "{text}" is an address that a spreadsheet has rounded. Save it as text.'
            )
        if form.fullmatch(text):
            wallets[options.hide(text, 40)] = None
        elif text:
            raise InputError(f'{path}, line {line}: "{text[:90]}" is not a wallet\'s address. Fix or remove the line.')
    if not wallets:
        raise InputError(f"{path}: no wallets in it. Write one address on each line.")
    return list(wallets)


def _wallet_cells(file: InputFile) -> Iterator[tuple[int, str]]:
    kind = file.kind()
    if kind == "json" and re.match(r'\s*(\[\s*"|\{\s*"\w+"\s*:\s*\[\s*")', read_text(file)):
        listed = read_json(file)
        if isinstance(listed, dict):
            listed, *_ = listed.values()
        yield from enumerate(map(as_text, listed), 1)
        return
    columns = open_rows(file, _WALLET_COLUMNS).columns
    named = [name for name in _WALLET_COLUMNS if fold(name) in map(fold, columns)]
    if kind == "text" and (not named or len(columns) == 1):
        yield from _listed(read_text(file))
        return
    if not named and len(columns) != 1:
        raise InputError(f"{file}: no column is named wallet. It has: {', '.join(columns[:20])}. Name the column.")
    column = (named or columns)[0]
    if ADDRESS.fullmatch(column.lower()):  # a sheet with no header
        yield 1, column
    for line, row in read_records(file, _WALLET_COLUMNS):
        yield line, as_text(row.get(column))


def _listed(text: str) -> Iterator[tuple[int, str]]:
    """Addresses on lines. Comments, headings and the words beside an address are passed over."""
    headings = set(map(fold, _WALLET_COLUMNS))
    has_begun = not ADDRESS.search(text.lower())
    for line, content in enumerate(text.lower().split("\n"), 1):
        words = re.findall(r"[^\s,;|\"'\ufeff]+", content.partition("#")[0])
        phrase = " ".join(words)
        addresses = [word for word in words if re.match(r"0x|\d([.,]\d+)?e\+\d+$", word)]
        for address in addresses:
            has_begun = True
            yield line, address
        if has_begun and not addresses and fold(phrase) not in headings:
            yield line, phrase
