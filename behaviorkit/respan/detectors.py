"""What `respan scan` looks for in a text. Nothing found is ever sent anywhere, to be verified or otherwise."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from behaviorkit.base import secrets
from behaviorkit.base.errors import require

PERSONAL, CREDENTIALS, SIGNED_URLS = CATEGORIES = ("personal_data", "credentials", "signed_urls")
LIBRARIES = ("detect-secrets", "phonenumbers", "python-stdnum")
SecretKind = tuple[str, str]
"""A category, and a name in it."""
_Finder = Callable[[str], Iterator[Any]]

_WINDOW = 3000
"""Several patterns take time by the square of a text's length, so a long text is read in windows."""
_OVERLAP = 500
_NOISY = ("Base64HighEntropyString", "HexHighEntropyString", "ArtifactoryDetector")
"""These take ids, hashes and words in capitals for secrets."""
_ESCAPES = {"\\n": "\n", "\\r": "\n", "\\t": " ", '\\"': '"', "\\/": "/", "\\u0026": "&", "&amp;": "&"}
"""Tool arguments and results are JSON or HTML inside a text."""
_SIGNATURE = r"=[\w%+/=~-]{16}"
_PATTERNS = {
    (PERSONAL, "email address"): r"[\w.+-]@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2}",
    (CREDENTIALS, "Bearer Token"): r"[Bb]earer (?=[\w.~+/-]*\d)[\w.~+/-]{20}",
    (SIGNED_URLS, "Amazon S3"): rf"(?i)[?&]X-Amz-Signature{_SIGNATURE}",
    (SIGNED_URLS, "Google Cloud Storage"): rf"(?i)[?&]X-Goog-Signature{_SIGNATURE}",
    (SIGNED_URLS, "Azure"): rf"[?&]sig{_SIGNATURE}",
    (SIGNED_URLS, "other signature or token"): rf"(?i)[?&](signature|(access_)?token){_SIGNATURE}",
}
_CARD = r"(?<![\w.-])[2-6]\d{3}([ -]?)(\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{5})(?![\w-])"
_IBAN = r"\b[A-Z]{2}\d\d( ?[A-Z\d]{4}){2,7}( ?[A-Z\d]{1,3})?\b"
_SSN = r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])"
_PHONE = r"\+\d[\d ().-]{6,24}\d|(?<![\w.-])(1[ .-])?(\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])"
"""Bare digits are left out: most are ids and timestamps."""


class Detectors:
    def __init__(self) -> None:
        luhn, iban, ssn = (require(f"stdnum.{name}", "scan") for name in ("luhn", "iban", "us.ssn"))
        phones = require("phonenumbers", "scan")
        plugins = require("detect_secrets.core.plugins.util", "scan").get_mapping_from_secret_type_to_class()
        finders: dict[SecretKind, _Finder] = {
            (CREDENTIALS, "API token or key"): secrets.ANY.finditer,
            (PERSONAL, "payment card number"): _valid(_CARD, lambda found: luhn.is_valid(re.sub(r"\D", "", found))),
            (PERSONAL, "IBAN"): _valid(_IBAN, iban.is_valid),
            (PERSONAL, "US Social Security number"): _valid(_SSN, ssn.is_valid),
            (PERSONAL, "phone number"): _valid(_PHONE, lambda found: phones.PhoneNumberMatcher(found, "US").has_next()),
        }
        for kind, pattern in _PATTERNS.items():
            finders[kind] = re.compile(pattern).finditer
        for name, plugin in plugins.items():
            if plugin.__name__ not in _NOISY:
                category = PERSONAL if plugin.__name__ == "IPPublicDetector" else CREDENTIALS
                # Never `analyze_line`, which may try the secret against its service.
                finders[category, name] = plugin().analyze_string
        self._finders = finders

    def kinds_in(self, text: str) -> frozenset[SecretKind]:
        for escape, plain in _ESCAPES.items():
            text = text.replace(escape, plain)
        found = set()
        for start in range(0, max(len(text) - _OVERLAP, 1), _WINDOW - _OVERLAP):
            window = text[start : start + _WINDOW]
            for kind, find in self._finders.items():
                if kind not in found and any(find(window)):
                    found.add(kind)
        return frozenset(found)


def _valid(pattern: str, is_valid: Callable[[str], bool]) -> _Finder:
    candidates = re.compile(pattern, re.ASCII)
    return lambda text: (match for match in candidates.finditer(text) if is_valid(match[0]))
