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
ADDRESS = re.compile(r"0x[0-9a-f]{40}")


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
        for flag, value, (one, other) in (
            ("--decimal-mark", self.decimal_mark, (".", ",")),
            ("--date-order", self.date_order, ("dmy", "mdy")),
            ("--amounts", self.amounts, (WHOLE, MILLIONTHS)),
            ("--equal-rows", self.equal_rows, (KEEP, DROP)),
        ):
            if value not in (None, one, other):
                raise InputError(f'{flag} is "{value}". Pass "{one}" or "{other}".')
        if self.wallet is not None and not re.fullmatch(r"[\w.:@-]+", self.wallet.strip()):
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
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if _is_output(path, out):
            raise InputError(f"{path} is a part of {out}, which this build replaces. Choose another --out.")
        files = list(_walk(path, out)) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: the folder is empty, or holds no data files. Check the path.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return [found[key] for key in sorted(found)]


def _is_output(path: Path, out: Path | None) -> bool:
    return out is not None and any(path.resolve().is_relative_to(out.resolve() / name) for name in _WRITTEN)


def _walk(folder: Path, out: Path | None) -> Iterator[Path]:
    def is_left_out(path: Path) -> bool:
        is_ours = _is_built(path) if path.is_dir() else _is_record(path)
        return bool(_NOT_DATA.search(path.name)) or is_ours or _is_output(path, out)

    require_settled(folder)
    return input_files(folder, is_left_out)


def _is_built(folder: Path) -> bool:
    return os.path.isfile(folder / BUILD_RECORD)


def _is_record(path: Path) -> bool:
    """Whether this is the note that `fetch` or `simulate` leaves beside its data."""
    if path.suffix != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(rb'\s*\{\s*"format_version"', file.read(64)) is not None


def read_wallet_list(path: Path, options: ReadOptions) -> list[str]:
    """The wallets in a plain list, a JSON list or a table with a wallet column: lower case, and each once."""
    wallets: dict[str, None] = {}
    file = InputFile(path, options.encoding)
    cells = [(line, text.strip().lower()) for line, text in _wallet_cells(file) if text.strip()]
    on_chain = any(ADDRESS.fullmatch(text) for _, text in cells)
    for line, text in cells:
        if ADDRESS.fullmatch(f"0x{text}"):
            text = f"0x{text}"
        if re.fullmatch(r"\d([.,]\d+)?e\+?\d+", text):
            raise InputError(
                f'{path}, line {line}: "{text}" is an address that a spreadsheet has rounded. Save it as text.'
            )
        if not (ADDRESS.fullmatch(text) if on_chain else re.fullmatch(r"[\w.:@-]+", text)):
            raise InputError(f'{path}, line {line}: "{text[:90]}" is not a wallet\'s address. Fix or remove the line.')
        wallets[options.hide(text, 40)] = None
    if not wallets:
        raise InputError(f"{path}: no wallets in it. Write one address on each line.")
    return list(wallets)


def _wallet_cells(file: InputFile) -> Iterator[tuple[int, str]]:
    kind = file.kind()
    if kind == "json" and re.match(r'\s*(\[\s*"|\{\s*"\w+"\s*:\s*\[\s*")', read_text(file)):
        value = read_json(file)
        yield from enumerate(map(as_text, next(iter(value.values())) if isinstance(value, dict) else value), 1)
        return
    columns = open_rows(file, _WALLET_COLUMNS).columns
    column = next((name for name in _WALLET_COLUMNS if fold(name) in map(fold, columns)), None)
    if kind == "text" and (column is None or len(columns) == 1):
        yield from _listed(read_text(file))
        return
    if column is None and len(columns) != 1:
        raise InputError(f"{file}: no column is named wallet. It has: {', '.join(columns[:20])}. Name the column.")
    if column is None and ADDRESS.fullmatch(columns[0].lower()):  # a sheet with no header
        yield 1, columns[0]
    for line, row in read_records(file, _WALLET_COLUMNS):
        yield line, as_text(row.get(column or columns[0]))


def _listed(text: str) -> Iterator[tuple[int, str]]:
    """Addresses on lines. Comments, headings and the words beside an address are passed over."""
    headings = set(map(fold, _WALLET_COLUMNS))
    begun = not re.search(r"0x[0-9a-f]{40}", text, re.IGNORECASE)
    for line, content in enumerate(text.split("\n"), 1):
        words = re.findall(r"[^\s,;|\"'\ufeff]+", content.partition("#")[0])
        addresses = [word for word in words if re.match(r"0x|\d([.,]\d+)?e\+\d+$", word, re.IGNORECASE)]
        begun |= bool(addresses)
        if begun and words and fold("".join(words)) not in headings:
            yield from ((line, word) for word in addresses or [" ".join(words)])
