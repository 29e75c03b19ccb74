"""What a `keeper.masking.Masker` hides and what it spares, as plain data."""

from collections.abc import Iterable
from typing import Any

from dsh_sidecar.baro import checks, fold, limits, verdict

# Tokens that are masked though we were never given them: the prefixes, and what follows one. They follow the
# rules of detect-secrets (Apache 2.0), against which they are tested, and of gitleaks (MIT).
_WORD = r"[\w-]{20,}"
_TOKENS: list[tuple[tuple[str, ...], str]] = [
    (("sk-",), r"(?=[\w-]{0,40}?(?:[A-Z]|[a-z]\d+[a-z]|[a-z\d]{20}))" + _WORD),  # Not `sk-learn-…`.
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\w{20,}"),
    (("glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "gloas-"), _WORD),
    (("AKIA", "ASIA", "ABIA", "ACCA"), r"[0-9A-Z]{16}\b"),
    (("AIza", "GOCSPX-", "ya29.", "pypi-Ag", "sq0csp-", "sq0atp-", "hvs.", "AGE-SECRET-KEY-1"), _WORD),
    (("xoxa-", "xoxb-", "xoxo-", "xoxp-", "xoxr-", "xoxs-", "xapp-"), r"\d[\w-]{14,}"),
    (("sk_live_", "rk_live_", "sk_test_", "rk_test_", "whsec_", "shpat_", "dop_v1_"), r"[a-zA-Z\d]{20,}"),
    (("npm_", "hf_", "xai-", "gsk_", "pplx-", "lin_api_", "AKCp"), r"[a-zA-Z\d]{30,}"),
    (("SG.",), r"[\w-]{22}\.[\w-]{43}"),
    (("eyJ",), r"[\w=-]{10,999}\.[\w=-]{2,}(?:\.[\w=-]*)?"),
]
# Each is a text without which it cannot match, and a pattern whose group is the secret.
_LONG_WORDS = [
    ("hooks.slack.com/", r"hooks\.slack\.com/services/(T\w+/B\w+/\w+)"),
    ("AccountKey=", r"AccountKey=([\w+/=]{60,})"),
    # A token starts a word. One letter before it may end an escape, such as `\n`.
    *(
        (prefix, rf"(?a)({prefix.replace('.', '[.]')}(?<![a-zA-Z]{{2}}.{{{len(prefix)}}}){rest})")
        for prefixes, rest in _TOKENS
        for prefix in prefixes
    ),
]
_PRIVATE_KEY = (
    "PRIVATE KEY",
    r"BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)*(?=Proc-Type|Version|[\w+/]{16})"
    r"((?:[\w+/=:,\s\\]|-(?!--))++)",
)
TOKEN_SHAPES = [*_LONG_WORDS, _PRIVATE_KEY]
URL_PASSWORD = r"://[^/:@\s]*:([^/@\s$<{][^/@\s]*)@"

# An option's value may be a credential.
COMMAND = rf"(?!.*=){checks.LABEL}"
_CODE, _ID = r"[a-z_]{1,40}", r"[\w.:()-]{1,200}"
# An event's fields that are not free text, while their values look the part.
_FIELDS = {
    **dict.fromkeys(
        ["type", "kind", "status", "verdict", "verification_status", "abort_code", "code"], _CODE
    ),
    **dict.fromkeys(["id", "session_id", "request_id", "after_request_id", "verification_id", "ts"], _ID),
    **dict.fromkeys(["story_ids", "depends_on", "dependsOn", "removed"], _ID),
    "pr_url": r"https?://[\w.:-]+[\w./~%-]*",
    "command": COMMAND,
}
_URL_HOST = r"\b[a-z]{2,12}://(?![^/\s]*@)(?:(?:[\w-]+\.)+[a-z\d]+|localhost)\b|@(?:[\w-]+\.)+[a-z]+(?=[:/])"


def masking_rules(secrets: Iterable[str] = ()) -> dict[str, Any]:
    """For `Masker`. `marshal` can carry it. It holds the secrets, so it must not be stored."""
    return {
        "secrets": list(secrets),
        # Looked for only in words of 20 characters or more.
        "tokens": _LONG_WORDS,
        # Looked for only in lines with the given byte.
        "shapes": [(*_PRIVATE_KEY, ord("Y")), ("://", URL_PASSWORD, ord("@"))],
        "fields": _FIELDS,
        "host": _URL_HOST,
        # What the daemon reads in plain lines, and in the fields that hold baro's own prose.
        "phrases": [*verdict.PHRASES, *checks.PHRASES, *fold.PHRASES, *(f"(?i){p}" for p in limits.PHRASES)],
        "prose": ["abort_reason", "error", "line"],
    }
