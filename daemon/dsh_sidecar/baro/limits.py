"""Reads a provider's refusal, and when it ends, from the words with which an attempt failed.

The same words can be a goal's subject or a test's output. So they count only where they open an
error, or where baro says that it is passing on a model call's failure.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

from dsh_sidecar.stored import Stored
from dsh_sidecar.text import one_line

RefusalKind = Literal["limit", "overload", "login", "credit"]


class Refusal(Stored):
    """`resets_at` is Unix milliseconds, and null unless the words give a believable time in the future."""

    kind: RefusalKind
    words: str = ""
    resets_at: int | None = None

    @property
    def provider_fault(self) -> Literal["rate_limit", "login"]:
        return "login" if self.kind in ("login", "credit") else "rate_limit"


_STATUS = r"(?:API Error|HTTP|status(?: code)?|error code):? \(?"
# The first match wins: a 429 may be about credit, and an overload may say that it is "not your usage limit".
_WORDINGS: dict[RefusalKind, str] = {
    "credit": r"credit balance is too low|exceeded your current quota|quota exceeded|out of credits"
    r"|insufficient[ _](?:quota|balance|credits)|(?:hit|reached) your (?:\w+ )?spend(?:ing)? (?:cap|limit)"
    rf"|{_STATUS}402\b|402 Payment Required",
    "login": r"not logged in|run /login|login (?:has )?expired|OAuth token (?:has )?(?:been )?(?:expired|revoked)"
    r"|(?:invalid|incorrect) (?:x-)?api[ -]key|token could not be refreshed|authentication[ _](?:error|failed)"
    rf"|requires \w+_API_KEY|{_STATUS}401\b|401 Unauthorized",
    "limit": r"(?:hit|reached) your (?:[\w.-]+ ){0,3}limit|out of extra usage|usage_limit_reached"
    r"|\b(?:usage|session|daily|weekly|monthly|\d+-hour|Opus|Sonnet)(?: [\w.]+){0,2} limit (?:reached|exceeded)",
    "overload": r"request rejected \(429\)|temporarily limiting requests|(?:429 )?too many requests|overloaded"
    r"|(?:selected )?model is at capacity|exceeded retry limit|rate[ _]limit(?:ed|_error| exceeded| reached)"
    rf"|capacity unavailable|{_STATUS}(?:429|503|529)\b|503 Service Unavailable",
}
_CODES: dict[str | None, RefusalKind] = {
    "session_limit": "limit",
    "quota_exhausted": "limit",
    "rate_limited": "overload",
    "overloaded": "overload",
    "capacity_unavailable": "overload",
    "authentication_failed": "login",
}
_PASSED_ON = (
    r"(?:conversation|goal validation|goal handoff|planning) failed:|provider (?:capacity|reported|failed)"
    r"|reported isError|\(result:\w+\):|--headless with"
)
# After these, baro quotes a model's prose or a test's output.
QUOTED = r"in response:|no one to decide:|quality review|verification failed"
# After this come the last lines of a log, which may tell of a refusal that has passed.
_LOG = r"Orchestrator terminated"
_OPENING = (
    r"API Error|(?:(?:stream )?error: |unexpected ){0,3}(?:(?:You|Claude|Server)[a-z'\u2019]{0,4}(?: [a-z]+){0,3} )?"
    rf"(?:{'|'.join(_WORDINGS.values())})"
)

_CLOCK_WORD = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
    r"|tomorrow|today|at|on|[ap]m|UTC|\d[\d:T+-]{0,24}(?:st|nd|rd|th|[ap]m|Z)?)\b"
)
_SPAN = r"(\d{1,6}(?:\.\d+)?) ?(d|h|m(?!s|o)|s)[a-z]{0,6}"
_RESET = (
    r"limit reached\|(?P<unix>\d{10})\b"
    r"|(?:resets?|try again|retry) (?:"
    rf"(?:in|after) (?P<span>(?:{_SPAN},? ?(?:and )?){{1,4}})"
    rf"|(?P<clock>{_CLOCK_WORD}(?:,?\s{_CLOCK_WORD}){{0,8}})(?: \((?P<zone>[a-z_]+(?:/[\w+-]+){{0,2}})\))?)"
)
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
# The words take a moment to reach us, so a time just past is not tomorrow's.
_JUST_PAST = timedelta(minutes=10)
# No plan's window is longer than a month. A later time is a misreading, and must not hold a lane.
_FURTHEST = timedelta(days=32)

# All that this module reads, for masking to spare.
PHRASES = [*_WORDINGS.values(), _OPENING, _PASSED_ON, QUOTED, _LOG, _RESET]


def read_refusal(errors: Iterable[str], abort_code: str | None, now: int, zone: str | None) -> Refusal | None:
    """`errors` are those that ended the attempt. `zone` is the submitter's `TZ`, or None for the machine's."""
    refusals = [refusal for error in errors if (refusal := _refusal_in(error, abort_code, now, zone))]
    if refusals:
        ranks = list(_WORDINGS)
        return min(refusals, key=lambda refusal: (ranks.index(refusal.kind), -(refusal.resets_at or 0)))
    return Refusal(_CODES[abort_code]) if abort_code in _CODES else None


def _refusal_in(error: str, abort_code: str | None, now: int, zone: str | None) -> Refusal | None:
    own, *quoted = re.split(f"{QUOTED}|{_LOG}", error)
    is_passed_on = abort_code in _CODES or re.search(_PASSED_ON, own)
    opens = re.compile(rf"\W*(?:{_OPENING})", re.I).match
    said = " ".join([own if is_passed_on or opens(own) else "", *filter(opens, quoted)])
    for kind, wording in _WORDINGS.items():
        if found := re.search(wording, said, re.I):
            resets_at = None if kind == "login" else _reset_time(said, now, zone)
            if kind == "credit" and resets_at:
                kind = "limit"
            elif kind == "overload":
                kind = _CODES.get(abort_code, kind)
            lead_in = re.split(r': |="|\n', said[: found.start()])[-1]
            words = lead_in + said[found.start() :].partition("\n")[0]
            return Refusal(kind, one_line(words.strip(' "'), 240), resets_at)
    return None


def _reset_time(said: str, now_ms: int, zone: str | None) -> int | None:
    found = re.search(_RESET, said, re.I)
    if not found:
        return None
    now = datetime.fromtimestamp(now_ms / 1000, UTC)
    try:
        if found["unix"]:
            reset = datetime.fromtimestamp(int(found["unix"]), UTC)
        elif found["span"]:
            spans = re.findall(_SPAN, found["span"].lower())
            reset = now + timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in spans))
        else:
            reset = _next_time(found["clock"].lower(), now, [found["zone"], zone, "/etc/localtime"])
        return round(reset.timestamp() * 1000) if now < reset <= now + _FURTHEST else None
    except (ValueError, OverflowError):
        return None


def _next_time(clock: str, now: datetime, zones: list[str | None]) -> datetime:
    """The words leave out what a person would assume: the day, the week or the year."""
    from dateutil import parser, tz
    from dateutil.relativedelta import relativedelta

    zone = next((known for name in zones if name and (known := tz.gettz(name))), UTC)
    today = now.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    day = today + timedelta(days="tomorrow" in clock)
    time = parser.parse(re.sub("tomorrow|today", "", clock).upper(), default=day)
    if time > now - _JUST_PAST or re.search(r"\d{4}", clock):
        return time
    if re.search(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", clock):
        return time + relativedelta(years=1)
    return time + timedelta(days=7 if re.search(r"mon|tue|wed|thu|fri|sat|sun", clock) else 1)
