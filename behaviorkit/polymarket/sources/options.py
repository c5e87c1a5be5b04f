"""How to read the input, and how to hide who is in it."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from behaviorkit.base.errors import InputError
from behaviorkit.files.opening import require_encoding
from behaviorkit.polymarket.sources.units import UNITS

KEEP, DROP = "keep", "drop"
_HEX = re.compile(r"(?:0x)?([0-9a-f]{40,})", re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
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
        if self.decimal_mark not in (None, ".", ","):
            raise InputError(f'--decimal-mark is "{self.decimal_mark}". Pass "." or ",".')
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f'--date-order is "{self.date_order}". Pass dmy or mdy.')
        if self.amounts not in (None, *UNITS):
            raise InputError(f'--amounts is "{self.amounts}". Pass whole or millionths.')
        if self.equal_rows not in (None, KEEP, DROP):
            raise InputError(f'--equal-rows is "{self.equal_rows}". Pass keep or drop.')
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
