"""A provider's refusals, in the words of the agents' CLIs."""

from datetime import UTC, datetime

import pytest

from tests.baro.streams import CAPACITY, INTAKE, NOW, Attempt, failed_check, failed_story, failure, success
from tests.support.runs import line

# It is 10:00 UTC on Wednesday 22 April 2026, which is 06:00 in New York.
ZONE = "America/New_York"
RESETS = {
    "You've hit your session limit · resets 3:45pm": "04-22 19:45",
    "You've hit your limit · resets 3am": "04-23 07:00",
    "You\u2019ve hit your weekly limit · resets Mon 12:00am": "04-27 04:00",
    "You've hit your weekly limit · resets Wed 1am": "04-29 05:00",
    "You've hit your session limit · resets 12:50pm (Europe/Paris)": "04-22 10:50",
    "You've hit your limit · resets Apr 23 at 4pm (America/Recife)": "04-23 19:00",
    "You've hit your Opus limit · resets May 1, 9am (UTC)": "05-01 09:00",
    "You've hit your limit · resets 8am (Mars/Olympus)": "04-22 12:00",
    "You're out of extra usage · resets 11pm": "04-23 03:00",
    "Weekly limit reached · resets tomorrow at 9am": "04-23 13:00",
    "Sonnet weekly limit reached · resets 14:30": "04-22 18:30",
    "5-hour limit reached ∙ resets 7am": "04-22 11:00",
    "Claude AI usage limit reached|1776862800": "04-22 13:00",
    "Claude usage limit reached. Your limit will reset at 3pm (Etc/GMT+5).": "04-22 20:00",
    "You've hit your usage limit. Upgrade to Pro, purchase more credits or try again at 3:45 PM.": "04-22 19:45",
    "You've hit your usage limit. Try again at Apr 23rd, 2026 4:00 PM.": "04-23 20:00",
    "You've hit your usage limit. Try again in 2 days 3 hours 5 minutes.": "04-24 13:05",
    "Quota exceeded. Try again in 1h30m": "04-22 11:30",
    "You've hit your usage limit. Try again later.": None,
    "You've hit your limit · resets 5:58am": None,
    "You've hit your limit · resets Apr 20 at 4pm": None,
    "You've hit your limit · resets Sep 3 at 4pm": None,
    "You've hit your limit · resets 99:99pm": None,
    "You've hit your usage limit. Try again at Apr 23rd, 9999 4:00 PM.": None,
    "Claude AI usage limit reached|1000000000": None,
}
KINDS = {
    "limit": list(RESETS),
    "overload": [
        "API Error: Request rejected (429)",
        "Server is temporarily limiting requests (not your usage limit)",
        "429 Too Many Requests",
        "Overloaded",
        'API Error: 529 {"type":"error"}',
        'API Error: 500 {"type":"overloaded_error"}',
        "unexpected status 503 Service Unavailable",
        "Selected model is at capacity. Please try a different model.",
        "stream error: exceeded retry limit, last status: 500",
    ],
    "credit": [
        "Credit balance is too low",
        "API Error: 429 You exceeded your current quota",
        "Quota exceeded. Check your plan and billing details.",
        "Your workspace is out of credits",
        "You hit your spend cap set by the owner of your workspace",
        "unexpected status 402",
    ],
    "login": [
        "Not logged in · Please run /login",
        "Login expired",
        "OAuth token has expired",
        "OAuth token revoked",
        "Invalid API key",
        "exceeded retry limit, last status: 401 Unauthorized",
        "Your access token could not be refreshed",
    ],
}
PLACES = {
    "at intake": lambda words: Attempt(
        stderr=f"{INTAKE}Claude dialogue provider reported an error: {words}\n"
    ),
    "in a story": lambda words: Attempt(failed_story(CAPACITY + words)),
    "as a story's whole error": lambda words: Attempt(failed_story(words)),
    "only in the reason": lambda words: Attempt(failed_story(CAPACITY + words)[1:]),
    "in place of a plan": lambda words: Attempt(
        [failure(f"progressive planning failed: no valid JSON object in response: {words}")]
    ),
}


def moment(ms):
    return ms and datetime.fromtimestamp(ms / 1000, UTC).strftime("%m-%d %H:%M")


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_every_wording_is_read_with_its_reset_time(place):
    for kind, wordings in KINDS.items():
        for words in wordings:
            verdict = place(words).judged(zone=ZONE)
            assert verdict.refusal, words
            assert (verdict.refusal.kind, moment(verdict.refusal.resets_at)) == (kind, RESETS.get(words)), (
                words
            )
            assert verdict.refusal.provider_fault == (
                "login" if kind in ("login", "credit") else "rate_limit"
            )
            assert verdict.cause == "elsewhere"


@pytest.mark.parametrize(
    "place",
    [
        lambda words: Attempt([failed_check(words)]),
        lambda words: Attempt([line("activity", id="S1", text=words), *failed_story("non-zero exit 1")]),
        lambda words: Attempt(failed_story(f"a test failed: expected {words}")),
        lambda words: Attempt(
            [line("story_error", id="S1", error=words), line("story_merged", id="S1"), success()]
        ),
        lambda words: Attempt([line("story_error", id="S1", error=words)], stopped="cancelled"),
        lambda words: Attempt(stderr=f"{words}\nError: interrupted by Ctrl-C"),
        lambda words: Attempt(
            stderr=f"Error: Orchestrator terminated: [cli] a | {CAPACITY}{words} | [cli] b"
        ),
        lambda words: Attempt(
            stderr=f"Error: goal cannot be satisfied as stated, and this run has no one to decide: Show {words}?"
        ),
    ],
)
def test_the_same_words_count_for_nothing_unless_they_ended_the_attempt(place):
    for wordings in KINDS.values():
        for words in wordings:
            assert place(words).judged().refusal is None, words


@pytest.mark.parametrize(("code", "kind"), [("session_limit", "limit"), ("authentication_failed", "login")])
def test_baros_code_is_enough(code, kind):
    assert Attempt(failed_story("non-zero exit 1", abort_code=code)).judged().refusal.kind == kind


def test_a_date_in_january_is_next_years():
    december = round(datetime(2026, 12, 30, tzinfo=UTC).timestamp() * 1000)
    refusal = Attempt(failed_story("Weekly limit reached · resets Jan 2 at 4pm")).judged(now=december).refusal
    assert refusal.resets_at == datetime(2027, 1, 2, 16, tzinfo=UTC).timestamp() * 1000


def test_of_several_limits_the_last_to_reset_holds():
    early = line("story_error", id="S1", error="You've hit your session limit · resets 11am")
    refusal = Attempt([early, *failed_story("Weekly limit reached · resets Thu 10am")]).judged().refusal
    assert refusal.resets_at == NOW + 24 * 3600 * 1000
