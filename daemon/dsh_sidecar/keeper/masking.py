"""Removes credentials from free text, even ones that were cut short at either end.

A password can be any word, baro's own included. So the daemon also says which fields of an event and
which phrases it relies on, and those stay as they are.

`re` and `json` are large, and are imported only once a line needs them.
"""

from __future__ import annotations

TYPE_CHECKING = False  # Importing `typing` would cost every keeper a megabyte.
if TYPE_CHECKING:
    from re import Pattern
    from typing import Any

    Stretch = tuple[int, int]

MASK = "[masked]"
# Parsing costs a hundred times the size of a line of tiny items. A line with more is masked as plain text.
_MAX_ITEMS = 200_000
# From this length, a part of a secret does not turn up by chance.
_UNMISTAKABLE = 16
# The daemon reads no further into a text, and looking for its phrases is slow.
_PROSE_LENGTH = 16_000
_LONG_WORD = b"x" * 20
_WORDS_AS_X = b"".join(b"x" if bytes([n]).isalnum() or n in b"_-./=+" else b" " for n in range(256))


class Masker:
    def __init__(self, rules: dict[str, Any]) -> None:
        """`rules` come from `baro.masking_rules`."""
        self._rules = rules
        self._shapes: list[tuple[str, str]] = [shape[:2] for shape in rules["tokens"] + rules["shapes"]]
        # Tool output often holds JSON of its own, so a secret may arrive escaped.
        forms = {form for secret in rules["secrets"] for form in _spellings(secret)}
        self._forms = [(form, 8 if len(form) >= _UNMISTAKABLE else 6) for form in forms]
        ends = {end for form, size in self._forms for end in (form[:size], form[-size:])}
        signs = {spelling for end in ends for spelling in _spellings(end)}
        # A \u escape can spell anything, so a line with one is looked at closely.
        self._signs = [sign.encode(errors="replace") for sign in signs | ({"\\u"} if forms else set())]

    def mask(self, block: bytes) -> bytes:
        """`block` is whole lines. Those without a credential keep their bytes, and JSON stays JSON."""
        signs = [sign for sign in self._signs if sign in block]
        shapes = self._shapes_matching(block)
        if not signs and not shapes:
            return block
        return b"\n".join(
            [
                self._mask_line(line)
                if any(sign in line for sign in signs) or any(shape.search(line) for shape in shapes)
                else line
                for line in block.split(b"\n")
            ]
        )

    def mask_text(self, text: str) -> str:
        return self._mask_text(text, self._rules["phrases"])

    def _shapes_matching(self, block: bytes) -> list[Pattern[bytes]]:
        # Fifty searches of each block would cost ten times all else that we do with it.
        words = _long_words(block).decode()
        shapes = [shape for sign, shape in self._rules["tokens"] if sign in words] if words else []
        shapes += [shape for sign, shape, rare in self._rules["shapes"] if _is_near(block, rare, sign)]
        if not shapes:
            return []
        import re

        return [pattern for shape in shapes if (pattern := re.compile(shape.encode())).search(block)]

    def _mask_text(self, text: str, phrases: list[str]) -> str:
        # All stretches are found first, because masking one could hide another that overlaps it.
        if stretches := self._secrets_in(text):
            spared = _matches(phrases, text[:_PROSE_LENGTH], 0) + _matches([self._rules["host"]], text, 0)
            stretches = _outside(stretches, spared)
        return _masked(text, stretches + self._shapes_in(text))

    def _secrets_in(self, text: str) -> list[Stretch]:
        stretches: list[Stretch] = []
        for form, size in self._forms:
            stretches += _matching_starts(text, form, size)
            if form[-size:] in text:
                mirrored = _matching_starts(text[::-1], form[::-1], size)
                stretches += [(len(text) - end, len(text) - start) for start, end in mirrored]
        return stretches

    def _shapes_in(self, text: str) -> list[Stretch]:
        return _matches([shape for sign, shape in self._shapes if sign in text], text, 1)

    def _mask_line(self, line: bytes) -> bytes:
        import json

        text = line.decode(errors="surrogateescape")
        sizes: list[int] = []

        def as_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
            fields = dict(pairs)
            sizes.append(len(pairs) - len(fields))
            return fields

        try:
            value = json.loads(text, object_pairs_hook=as_object) if text.count(",") < _MAX_ITEMS else None
            if isinstance(value, dict):
                masked = self._mask_value(value, self._rules["fields"] if "type" in value else {})
                # Parsing drops a repeated key, and with it a value that we have not seen.
                is_clean = masked == value and not any(sizes)
                return line if is_clean else json.dumps(masked, separators=(",", ":")).encode()
        except (ValueError, RecursionError):
            pass
        return self.mask_text(text).encode(errors="surrogateescape")

    def _mask_value(self, value: object, fields: dict[str, str], key: str = "") -> object:
        import re

        if isinstance(value, str):
            if key in fields and re.fullmatch(fields[key], value):
                return _masked(value, self._shapes_in(value))
            return self._mask_text(value, self._rules["phrases"] if key in self._rules["prose"] else [])
        if isinstance(value, list):
            return [self._mask_value(item, fields, key) for item in value]
        if isinstance(value, dict):
            return {
                k if fields and _is_name(k) else self.mask_text(k): self._mask_value(item, fields, k)
                for k, item in value.items()
            }
        return value


def _long_words(block: bytes) -> bytes:
    outline, words, end = block.translate(_WORDS_AS_X) + b" ", set(), 0
    while (start := outline.find(_LONG_WORD, end)) >= 0:
        end = outline.find(b" ", start)
        words.add(block[start:end])
    return b" ".join(words)


def _is_near(block: bytes, rare: int, sign: str) -> bool:
    """Whether a line holds both. One byte is found many times faster than several."""
    end = 0
    while (found := block.find(rare, end)) >= 0:
        end = block.find(b"\n", found) + 1 or len(block)
        if block.find(sign.encode(), block.rfind(b"\n", 0, found) + 1, end) >= 0:
            return True
    return False


def _matches(patterns: list[str], text: str, group: int) -> list[Stretch]:
    import re

    return [found.span(group) for pattern in patterns for found in re.finditer(pattern, text)]


def _spellings(text: str) -> set[str]:
    import json

    escaped = {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return {text, *escaped, *(spelling.replace("/", "\\/") for spelling in escaped)}


def _is_name(key: str) -> bool:
    return len(key) < 30 and key.replace("_", "").isalpha()


def _matching_starts(text: str, secret: str, size: int) -> list[Stretch]:
    """Each stretch of `text` that matches `size` or more of the secret's first characters."""
    stretches, end = [], 0
    while (start := text.find(secret[:size], end)) >= 0:
        found = _shared_start(secret, text[start : start + len(secret)])
        end = start + len(found)
        # A word that only begins like the secret is not the secret cut short.
        is_another_word = text[end : end + 1].isalpha() and not any(map(str.isdigit, found))
        if len(found) >= min(len(secret), _UNMISTAKABLE) or not is_another_word:
            stretches.append((start, end))
    return stretches


def _shared_start(one: str, other: str) -> str:
    for length, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return one[:length]
    return one[: len(other)]


def _outside(stretches: list[Stretch], spared: list[Stretch]) -> list[Stretch]:
    """What is left of `stretches` once `spared` is taken out of them."""
    left, ahead = [], _merged(spared)[::-1]
    for start, end in _merged(stretches):
        while ahead and ahead[-1][0] < end:
            left.append((start, ahead[-1][0]))
            start = max(start, ahead[-1][1])
            if start > end:
                break
            ahead.pop()
        left.append((start, end))
    return [(start, end) for start, end in left if start < end]


def _merged(stretches: list[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, end in sorted(stretches):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def _masked(text: str, stretches: list[Stretch]) -> str:
    parts, position = [], 0
    for start, end in _merged(stretches):
        parts += [text[position:start], MASK]
        position = end
    return "".join([*parts, text[position:]])
