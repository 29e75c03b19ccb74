"""Which variables a run gets, and which values are credentials."""

import json

import pytest

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.runs.environment import refuse_secrets, secrets_in, split_environment

TOKEN = "ghp_" + "16C7e42F292c6912E77" * 2
PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN/Bgkq\nhkiG9w0BAQEFAASCBKcw\n-----END PRIVATE KEY-----"
ACCOUNT = json.dumps(
    {"type": "service_account", "private_key": PEM, "token_uri": "https://oauth2.example.org/token"}, indent=1
)
CREDENTIALS = [
    ("OPENAI_API_KEY", "sk-abc", {"sk-abc"}),
    ("DB_PASS", "123456", {"123456"}),
    ("MYSQL_PWD", "open sesame", {"open sesame"}),
    ("AWS_SECRET_ACCESS_KEY", "/k3Jd9/xQ", {"/k3Jd9/xQ"}),
    ("BARO_OPENAI_KEY_MODEL", "abcdefgh12345678", {"abcdefgh12345678"}),
    ("DATABASE_URL", "postgres://app:hunter2@db/app", {"hunter2"}),
    ("DATABASE_URL", "jdbc:postgresql://db/app?password=hunter2&ssl=true", {"hunter2"}),
    ("REMOTE", f"https://{TOKEN}@example.org/a.git", {TOKEN}),
    ("JAVA_OPTIONS", "-Xmx1g -Ddb.password=hunter2", {"hunter2"}),
    ("JAVA_OPTIONS", "-Ddb=postgres://app:hunter2@db/app -Xmx1g", {"hunter2"}),
    ("CURL_FLAGS", f"--oauth2-bearer {TOKEN}", {TOKEN}),
    ("TOOL_FLAGS", "-v --db-password hunter2", {"hunter2"}),
    ("MINE", "/k3Jd9xQ2mN8pLwB7vT1yHc4=", {"/k3Jd9xQ2mN8pLwB7vT1yHc4=", "k3Jd9xQ2mN8pLwB7vT1yHc4"}),
    ("MINE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY", {"wJalrXUtnFEMI/K7MDENG/bPxRfiCY"}),
    ("HEADER", "Bearer 8f3a9c1d7e5b2a4c6d8e", {"8f3a9c1d7e5b2a4c6d8e"}),
    ("DEPLOY", PEM, {"MIIEvQIBADAN/Bgkq", "hkiG9w0BAQEFAASCBKcw"}),
    ("GOOGLE_CREDENTIALS", ACCOUNT, {"MIIEvQIBADAN/Bgkq", "hkiG9w0BAQEFAASCBKcw"}),
]
ORDINARY = {
    "PATH": "/usr/bin:/opt/keybase:/nix/store/0c7c96gikmzv87i7lv3vq5s1cmfjd6zf-node-24/bin",
    "HOME": "/x",
    "LAB_DIR": "/tmp/y",
    "VIRTUAL_ENV": "/home/me/.cache/virtualenvs/shop-Ab3dE9xZ-py3.11",
    "JAVA_HOME": "/usr/lib/jvm/java-17-openjdk-amd64",
    "CFLAGS": "-O2 -I/nix/store/0c7c96gikmzv87i7lv3vq5s1cmfjd6zf-zlib/include",
    "JAVA_OPTIONS": "-Dauth=true -XX:+HeapDumpOnOutOfMemoryError -XX:MaxRAMPercentage=75",
    "DATABASE_URL": "postgres://app@ep-a1b2c3d4e5f6g7h8.example.org:5432/shop_test",
    "ANTHROPIC_BASE_URL": "https://gateway.example.org/v1/8f3a9c1d7e5b2a4c6d8e8f3a9c1d7e5b/anthropic",
    "DBUS_SESSION_BUS_ADDRESS": "unix:path=/run/user/1000/bus,guid=8f3a9c1d7e5b2a4c6d8e8f3a9c1d7e5b",
    "RUSTUP_TOOLCHAIN": "nightly-2026-11-01",
    "CHANNEL": "nightly-2026-11-01",
    "CC": "x86_64-linux-gnu-gcc-12",
    "ANTHROPIC_MODEL": "claude-sonnet-4-5-20250929",
    "GIT_COMMIT": "0acf0a9b1c2d3e4f5a6b7c8d9e0f1a2b3c4d5e6f",
    "LANG": "en_US.UTF-8",
    "TZ": "America/New_York",
    "no_proxy": "localhost,127.0.0.1,.example.org",
    "http_proxy": "10.0.0.1:3128",
    "FIXTURE": "src/components/Button.tsx",
    "PYTHONPATH": "src:tests/unit",
    "SERVER": "staging.example.org",
    "LISTEN_PORT": "8080",
    "BARO_UNSAFE_NO_SANDBOX": "1",
    "BARO_COORDINATION": "collective",
    "BARO_SESSION_FORK_MAX_TOKENS": "32000",
    "TOKENIZERS_PARALLELISM": "false",
    "AUTH_MODE": "subscription",
    "SESSION_COOKIE_NAME": "sessionid",
    "GIT_AUTHOR_NAME": "Some One",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GOOGLE_APPLICATION_CREDENTIALS": "/etc/account.json",
}


@pytest.mark.parametrize(("name", "value", "secrets"), CREDENTIALS)
def test_a_credential_is_withheld_unless_it_is_passed_and_only_its_secret_parts_are_masked(
    name, value, secrets
):
    inherited = split_environment({name: value}, {})
    assert (inherited.plain, inherited.credentials, inherited.withheld) == ({}, {}, [name])
    for passed in (
        split_environment({}, {name: value}),
        split_environment({name: value}, {}, [f"{name[:3]}*"]),
    ):
        assert (passed.plain, passed.credentials, passed.withheld) == ({}, {name: value}, [])
        assert set(secrets_in(passed.credentials)) == secrets
        assert value not in repr(passed)


def test_ordinary_variables_pass_however_they_come():
    assert split_environment(ORDINARY, {}).plain == ORDINARY
    assert split_environment(ORDINARY, {}, ["*"]).plain == ORDINARY
    assert split_environment({}, ORDINARY).plain == ORDINARY


@pytest.mark.parametrize(
    "value", ["canary-not-a-secret-0000", "correcthorsebatterystaple", "Tr0ub4dor&3", "admin:hunter2"]
)
def test_a_value_passed_on_purpose_is_a_credential_unless_it_is_plainly_ordinary(value):
    assert secrets_in(split_environment({}, {"MINE": value}).credentials) == [value]


def test_env_replaces_what_is_inherited():
    split = split_environment({"MODE": "a", "GH_TOKEN": "theirs"}, {"MODE": "b", "GH_TOKEN": "ours"})
    assert (split.plain, split.credentials, split.withheld) == ({"MODE": "b"}, {"GH_TOKEN": "ours"}, [])


def test_an_agents_socket_passes_only_to_a_run_that_pushes_or_asks():
    submitter = {"SSH_AUTH_SOCK": "/run/agent"}
    assert split_environment(submitter, {}).withheld == ["SSH_AUTH_SOCK"]
    assert split_environment(submitter, {}, pushes=True).plain == submitter
    assert split_environment(submitter, {}, ["SSH_AUTH_SOCK"]).plain == submitter


def test_what_describes_the_submitters_own_process_does_not_pass():
    names = ["BARO_RUN_ID", "DSH_HOME", "NOTIFY_SOCKET", "LISTEN_FDS", "GIT_DIR", "GIT_INDEX_FILE", "PWD"]
    split = split_environment(dict.fromkeys(names, "1"), {}, ["*"])
    assert (split.plain, split.credentials, split.withheld) == ({}, {}, [])


@pytest.mark.parametrize("address", ["http://me:hunter2@proxy:3128", "me:hunter2@proxy:3128"])
def test_a_proxy_with_a_password_passes_as_a_credential(address):
    split = split_environment({"https_proxy": address}, {})
    assert (split.plain, split.credentials) == ({}, {"https_proxy": address})
    assert "hunter2" in secrets_in(split.credentials)


def test_git_is_not_left_counting_a_setting_that_was_withheld():
    settings = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraheader", "GIT_CONFIG_VALUE_0": TOKEN}
    assert "GIT_CONFIG_COUNT" not in split_environment(settings, {}).plain


@pytest.mark.parametrize(
    ("secret", "goal"),
    [
        ("Tr0ub4dor&3", "Log in with Tr0ub4dor&3."),
        ("supersecret", "Use supersecret"),
        ("hunter2", "Use hunter2"),
        ("postgres", "Connect to postgres://app:postgres@db"),
        ("swordfish", "Set password=swordfish"),
        ("another", f"Push with {TOKEN}"),
    ],
)
def test_a_goal_that_holds_a_secret_is_refused(secret, goal):
    with pytest.raises(SidecarError, match="`goal` holds a credential") as refused:
        refuse_secrets({"label": "fine", "goal": goal}, [secret])
    assert secret not in str(refused.value)


@pytest.mark.parametrize(
    ("secret", "goal"),
    [
        ("postgres", "Move the tests to postgres"),
        ("test", "Add a password test"),
        ("1234", "Fix ticket 1234"),
        ("another", "Document postgres://user:password@host, AKIAIOSFODNN7EXAMPLE and sk-" + "X" * 30),
    ],
)
def test_a_password_that_is_also_a_word_and_a_stand_in_for_a_token_are_allowed(secret, goal):
    assert refuse_secrets({"goal": goal}, [secret]) is None
