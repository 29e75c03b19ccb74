"""What masking hides, and what it must leave for the daemon to read."""

import json
import marshal
import random
import re
import string
import subprocess
import sys
import tracemalloc

import msgspec
import pytest
from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from hypothesis import assume, given
from hypothesis import strategies as st

from dsh_sidecar.baro.command import answer_line
from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.keeper.masking import Masker
from dsh_sidecar.runs.environment import secrets_in
from tests.baro.streams import ENDINGS, EVERY_EVENT, Attempt
from tests.support.runs import line

SECRET = 'sk-9fK2/"é\\7Qx81LmZp04TtYv'
BODY = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=90))


def masker(*secrets):
    return Masker(marshal.loads(marshal.dumps(masking_rules(secrets))))


@pytest.mark.parametrize(
    "printed",
    [SECRET, SECRET[:9] + "…", "…" + SECRET[-9:], json.dumps({"key": SECRET}), SECRET * 2],
    ids=["whole", "cut short", "cut at the front", "nested JSON", "twice"],
)
@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text,
        lambda text: json.dumps({"text": text}),
        lambda text: json.dumps({"text": text}, ensure_ascii=False).replace("/", "\\/"),
        lambda text: json.dumps({"text": text})[:-2],
    ],
    ids=["text", "JSON", "JSON with escaped slashes", "broken JSON"],
)
def test_a_credential_is_masked_however_it_is_spelt(printed, spell):
    result = masker(SECRET).mask(spell(printed).encode()).decode()
    assert "[masked]" in result
    assert "9fK2" not in result
    assert "04TtYv" not in result


def test_a_credential_under_a_repeated_key_is_not_saved():
    assert masker("sk-12345678").mask(b'{"text":"sk-12345678","text":"x"}') == b'{"text":"x"}'


def test_a_password_that_is_one_of_baros_own_words_does_not_change_the_verdict():
    done = line("done", success=True, verification_status="passed", total_time_secs=123456)
    assert masker("done", "success", "passed", "true", "123456").mask(done) == done


@given(st.text(min_size=8, max_size=30).filter(str.isprintable), st.text(max_size=20), st.booleans())
def test_masking_never_breaks_a_lines_json(credential, around, only_ascii):
    # Hypothesis also draws the constants of our source, and the mask cannot hide itself.
    assume("masked" not in credential and "://" not in around + credential + around)
    event = {"id": 7, "text": around + credential + around, "type": "activity"}
    masked = json.loads(masker(credential).mask(json.dumps(event, ensure_ascii=only_ascii).encode()))
    assert credential not in masked.pop("text")
    assert masked == {"id": 7, "type": "activity"}


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("token_secret", "it hit token_ceiling", "it hit token_ceiling"),
        ("test", "postgres://app:test@db.test.org/test", "postgres://app:[masked]@db.test.org/[masked]"),
        ("test", "npm run test -- --password=test", "npm run test -- --password=[masked]"),
        ("github", "see https://github.com/acme", "see https://github.com/acme"),
        ("9fK2x7Qx81LmZp04TtYv", "https://9fK2x7Qx81…", "https://[masked]…"),
        ("correcthorsebattery", "it is correcthor…", "it is [masked]…"),
    ],
)
def test_hosts_commands_and_other_words_are_spared(secret, text, masked):
    assert masker(secret).mask_text(text) == masked


def test_a_credential_in_a_command_or_in_somebody_elses_id_is_masked():
    check = line("done", verification={"commands": [{"command": "npm run test -- --key=hunter2"}]})
    assert b"hunter2" not in masker("hunter2").mask(check + b'{"id":"hunter2"}\n{"hunter2":1,"type":"x"}\n')


@pytest.mark.parametrize(
    "token",
    [
        f"sk-ant-api03-{BODY}",
        f"sk-proj-{BODY[:30]}_{BODY[30:]}",
        "sk-" + "0123456789abcdef" * 2,
        f"ghp_{BODY[:36]}",
        f"github_pat_{BODY[:22]}_{BODY[22:]}",
        f"glpat-{BODY[:9]}-{BODY[:10]}",
        f"AIza{BODY[:35]}",
        f"hf_{BODY[:34]}",
        f"npm_{BODY[:36]}",
        f"eyJ{BODY[:17]}.eyJ{BODY[:30]}.{BODY[:43]}",
    ],
    ids=lambda token: token[:7],
)
@pytest.mark.parametrize("before", ["KEY=", "one\n", "\x1b[32m"])
def test_a_token_of_a_well_known_shape_is_masked_though_we_were_never_given_it(before, token):
    assert masker().mask_text(f"{before}{token} end") == f"{before}[masked] end"
    assert masker().mask(line("activity", text=before + token)) == line("activity", text=f"{before}[masked]")


def test_a_private_key_and_a_urls_password_are_masked_too():
    key = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY[:64]}\n{BODY[64:]}==\n-----END RSA PRIVATE KEY-----"
    text = json.loads(masker().mask(line("story_diff", diff=f"{key} redis://:hunter2@db")))["diff"]
    assert (
        text == "-----BEGIN RSA PRIVATE KEY-----\n[masked]-----END RSA PRIVATE KEY----- redis://:[masked]@db"
    )


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdef0123456789abcdef",
        "sk-learn-compatible-estimator-api",
        "npm_config_user_agent_for_this_project hf_hub_download",
        "git@example.org:acme/shop.git ssh://git@example.org:22/shop postgres://app:${PASSWORD}@db",
    ],
)
def test_what_only_resembles_a_token_is_left(text):
    assert masker().mask_text(text) == text


# The other detectors need the words around a secret, or have no prefix, and would also hit hashes and ids.
COVERED = {
    "AWS Access Key": "AKIA" + "Q7" * 8,
    "Artifactory Credentials": f" AKCp{BODY[:69]} ",
    "Azure Storage Account access key": f"AccountKey={BODY[:86]}==",
    "Basic Auth Credentials": f"https://me:{BODY[:12]}@example.org",
    "GitHub Token": f"ghs_{BODY[:36]}",
    "JSON Web Token": f"eyJ{BODY[:20]}.{BODY[:20]}.{BODY[:20]}",
    "NPM tokens": f"//example.org/:_authToken=npm_{BODY[:36]}",
    "Private Key": f"-----BEGIN PRIVATE KEY-----\n{BODY[:64]}\n-----END PRIVATE KEY-----",
    "SendGrid API Key": f"SG.{BODY[:22]}.{BODY[:43]}",
    "Slack Token": f"xoxb-1234567890-1234567890-{BODY[:24]}",
    "Square OAuth Secret": f"sq0csp-{BODY[:43]}",
    "Stripe Access Key": f"sk_live_{BODY[:24]}",
}
LEFT_OUT = {
    *("Base64 High Entropy String", "Hex High Entropy String", "Secret Keyword", "Cloudant Credentials"),
    *("Discord Bot Token", "IBM Cloud IAM Key", "IBM COS HMAC Credentials", "Mailchimp Access Key"),
    *("SoftLayer Credentials", "Twilio API Key"),
}


def test_the_shapes_keep_up_with_detect_secrets():
    detectors = get_mapping_from_secret_type_to_class()
    assert set(detectors) == set(COVERED) | LEFT_OUT
    for kind, sample in COVERED.items():
        assert any(pattern.search(sample) for pattern in detectors[kind]().denylist), kind
        masked = masker().mask(line("activity", text=sample)).decode()
        assert "[masked]" in masked, kind
        assert BODY[:8] not in masked, kind


def test_a_line_of_a_million_items_is_masked_in_little_more_memory_than_its_size():
    text = b'{"items":[%s],"text":"hunter2","type":"activity"}\n' % b",".join([b"{}"] * 1_000_000)
    mask = masker("hunter2").mask
    tracemalloc.start()
    try:
        assert mask(text).endswith(b'"text":"[masked]","type":"activity"}\n')
        assert tracemalloc.get_traced_memory()[1] < 8 * len(text)
    finally:
        tracemalloc.stop()


def test_ordinary_output_is_masked_without_the_large_modules():
    script = (
        "import marshal, sys; from dsh_sidecar.keeper.masking import Masker;"
        "rules, block = marshal.loads(sys.stdin.buffer.read()); Masker(rules).mask(block);"
        "print({'re', 'json'} & set(sys.modules))"
    )
    root = sys.modules["dsh_sidecar"].__path__[0] + "/.."
    orders = marshal.dumps((masking_rules(), b"".join(EVERY_EVENT)))
    done = subprocess.run([sys.executable, "-S", "-c", script], cwd=root, input=orders, capture_output=True)
    assert done.stdout == b"set()\n", done.stderr


def protocol_words(attempt):
    text = b"".join(attempt.lines).decode() + attempt.stderr
    words = (
        re.findall(r"\w{4,}", text)
        + re.findall(r"[\w./:'-]{4,}", text)
        + re.findall(r"(?=\b(\w+ \w+))", text)
    )
    return sorted({"done", *words})


def what_must_not_change(attempt):
    state, verdict = attempt.folded(), attempt.judged()
    refusal = verdict.refusal and (verdict.refusal.kind, verdict.refusal.resets_at)
    return (
        (verdict.classification, verdict.cause, verdict.hint, verdict.abort_code, refusal),
        (verdict.checks, verdict.pushed, verdict.pr_url),
        [(story.id, story.state, story.depends_on) for story in state.stories.values()],
        [answer_line(asked, "Yes") for asked in state.questions],
        (state.usage, state.phase),
    )


def masked_attempt(attempt, secrets):
    mask = masker(*secrets).mask
    lines = [mask(b"".join(attempt.lines))]
    return msgspec.structs.replace(attempt, lines=lines, stderr=mask(attempt.stderr.encode()).decode())


@pytest.mark.parametrize("name", ENDINGS)
def test_an_ending_is_judged_the_same_though_all_its_words_are_passwords(name):
    attempt = ENDINGS[name][0]
    assert what_must_not_change(masked_attempt(attempt, protocol_words(attempt))) == what_must_not_change(
        attempt
    )


@given(st.sampled_from(list(ENDINGS)), st.data())
def test_no_credential_changes_a_verdict_and_none_is_left_in_free_text(name, data):
    attempt = ENDINGS[name][0]
    at_random = st.text(string.ascii_letters + string.digits + '/+_-"\\é', min_size=4, max_size=40)
    values = data.draw(st.lists(st.sampled_from(protocol_words(attempt)) | at_random, min_size=1, max_size=4))
    secrets = secrets_in({f"PASSWORD_{n}": value for n, value in enumerate(values)})
    # The mask cannot hide itself, and a URL's host is not free text.
    assume(not any(secret in "[masked]" or "://" in secret for secret in secrets))
    leaks = [line("activity", id="S1", text=f"it is {secret}") for secret in secrets]
    leaky = Attempt([*leaks, *attempt.lines], attempt.stderr, attempt.stopped, attempt.pushes)
    masked = masked_attempt(leaky, secrets)
    assert what_must_not_change(masked) == what_must_not_change(attempt)
    for secret, saved in zip(secrets, masked.lines[0].split(b"\n"), strict=False):
        assert secret not in json.loads(saved)["text"]
