"""A snowflake as short text. Texts have a fixed width, and sort as their numbers do."""

from __future__ import annotations

import re
from typing import Callable, Literal

from ._errors import quoted, refusal

TextFormat = Literal["base62", "base32"]

_LARGEST_ID = 2**63 - 1
_LOOKALIKES = str.maketrans("ILO", "110", "-")


class Base:
    def __init__(self, alphabet: str, width: int, tidy: Callable[[str], str]) -> None:
        self.name = f"base{len(alphabet)}"
        self._alphabet = alphabet
        self._width = width
        self._tidy = tidy
        # Two characters at a time halves the work. Both widths are odd, which leaves the first character over.
        self._pairs = [first + second for first in alphabet for second in alphabet]

    def write(self, number: int) -> str:
        pairs, size, text = self._pairs, len(self._pairs), ""
        for _ in range(self._width // 2):
            text = pairs[number % size] + text
            number //= size
        return self._alphabet[number] + text

    def read(self, text: str) -> int | None:
        """None for text of another width, with a foreign character, or above 63 bits."""
        symbols, number = self._tidy(text.strip()), 0
        if len(symbols) != self._width or not all(symbol in self._alphabet for symbol in symbols):
            return None
        for symbol in symbols:
            number = number * len(self._alphabet) + self._alphabet.index(symbol)
        return number if number <= _LARGEST_ID else None


def _as_crockford_reads(text: str) -> str:
    # A first hyphen is the sign of a negative number, and some foreign letters have an ASCII capital.
    return text.upper().translate(_LOOKALIKES) if text.isascii() and not text.startswith("-") else ""


_BASES = {
    "base62": Base("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", 11, str),
    "base32": Base("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 13, _as_crockford_reads),
}


def base_named(given: object) -> Base:
    name = given if isinstance(given, str) else ""
    base = _BASES.get(name) or _BASES.get(re.sub(r"[\s_-]", "", name.lower()))
    if base is None:
        raise refusal("bad-parameter", f"there is no format {quoted(given)}", 'pass "base62" or "base32"')
    return base


def base_of(text: str) -> Base | None:
    """The widths differ, so at most one fits."""
    return next((base for base in _BASES.values() if base.read(text) is not None), None)


def read_in(base: Base, text: object) -> int:
    number = base.read(text) if isinstance(text, str) else None
    if number is None:
        remedy = "pass a string with all 11 characters of base62, or all 13 of base32"
        raise refusal("bad-id", f"{quoted(text)} is not an ID in {base.name}", remedy)
    return number


def encode_id(id: int, format: TextFormat) -> str:
    """Writes any snowflake as short text, also one with a gene."""
    if not isinstance(id, int) or isinstance(id, bool) or not 0 <= id <= _LARGEST_ID:
        raise refusal("bad-id", f"{quoted(id)} is not an ID of 63 bits", "pass a snowflake with no suffix, as an int")
    return base_named(format).write(id)


def parse_id(text: str, format: TextFormat) -> int:
    """The ID that a short text stands for. In base 32, case and hyphens do not matter, I and L are 1, and O is 0."""
    return read_in(base_named(format), text)
