"""Removes credentials from lines of output, even ones that were cut short at either end."""

import json
import os
import re

_MASK = "[masked]"
_ESCAPE = re.compile(rb"\\u")  # Three times as fast as `in`, for so short a needle.
# In these fields a plain word is baro's own, even if it is also somebody's password.
_STRUCTURAL_KEYS = ("type", "kind", "status", "verdict", "verification_status")


class Masker:
    def __init__(self, credentials: list[str]) -> None:
        # Tool output often holds JSON of its own, so a credential may arrive escaped.
        forms = {form for credential in credentials for form in _spellings(credential)}
        self._forms = [(form, 8 if len(form) >= 16 else 6) for form in forms]
        ends = {end for form, size in self._forms for end in (form[:size], form[-size:])}
        self._signs = {spelling.encode() for end in ends for spelling in _spellings(end)}

    def mask(self, block: bytes) -> bytes:
        """`block` is whole lines. Those without a credential keep their bytes, and JSON stays JSON."""
        signs = [sign for sign in self._signs if sign in block]
        # A \u escape can spell anything, so a line with one is always looked at closely.
        if escape := _ESCAPE.search(block):
            signs.append(escape[0])
        if not signs:
            return block
        lines = block.split(b"\n")
        return b"\n".join(
            [self._mask_line(line) if any(s in line for s in signs) else line for line in lines]
        )

    def mask_text(self, text: str) -> str:
        # All stretches are found first, because masking one could hide another that overlaps it.
        stretches: list[tuple[int, int]] = []
        for form, size in self._forms:
            stretches += _matching_starts(text, form, size)
            if form[-size:] in text:
                mirrored = _matching_starts(text[::-1], form[::-1], size)
                stretches += [(len(text) - end, len(text) - start) for start, end in mirrored]
        parts, position = [], 0
        for start, end in sorted(stretches):
            if start >= position:
                parts += [text[position:start], _MASK]
            position = max(position, end)
        return "".join([*parts, text[position:]])

    def _mask_line(self, line: bytes) -> bytes:
        text = line.decode(errors="surrogateescape")
        try:
            value = json.loads(text)
            if isinstance(value, dict):
                masked = self._mask_value(value)
                # Parsing drops a repeated key, so a line is kept as it is only if its text is clean too.
                is_clean = masked == value and self.mask_text(text) == text
                return line if is_clean else json.dumps(masked, separators=(",", ":")).encode()
        except (ValueError, RecursionError):
            pass
        return self.mask_text(text).encode(errors="surrogateescape")

    def _mask_value(self, value: object, key: str = "") -> object:
        if isinstance(value, str):
            return value if key in _STRUCTURAL_KEYS and _is_word(value) else self.mask_text(value)
        if isinstance(value, list):
            return [self._mask_value(item) for item in value]
        if isinstance(value, dict):
            return {k if _is_word(k) else self.mask_text(k): self._mask_value(v, k) for k, v in value.items()}
        return value


def _spellings(text: str) -> set[str]:
    escaped = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return {text, *escaped, *(spelling.replace("/", "\\/") for spelling in escaped)}


def _is_word(text: str) -> bool:
    return len(text) < 40 and text.islower() and text.replace("_", "").isalpha()


def _matching_starts(text: str, credential: str, size: int) -> list[tuple[int, int]]:
    """Each stretch of `text` that matches `size` or more of the credential's first characters."""
    stretches, end = [], 0
    while (start := text.find(credential[:size], end)) >= 0:
        end = start + len(os.path.commonprefix([credential, text[start : start + len(credential)]]))  # noqa: RUF071
        stretches.append((start, end))
    return stretches
