"""Which values are credentials."""

import pytest

from dsh_sidecar.runs.environment import credentials_in


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", "sk-abc", "sk-abc"),
        ("DB_PASS", "123456", "123456"),
        ("AWS_SECRET_ACCESS_KEY", "/k3Jd9/xQ2mN8pLw", "/k3Jd9/xQ2mN8pLw"),
        ("BARO_OPENAI_KEY_MODEL", "abcdefgh12345678", "abcdefgh12345678"),
        ("LAB_CANARY", "canary-not-a-secret-0000", "canary-not-a-secret-0000"),
        ("MINE", "correcthorsebatterystaple", "correcthorsebatterystaple"),
        ("DATABASE_URL", "postgres://app:hunter2@db/app", "hunter2"),
        ("REMOTE", "https://ghp_16C7e42F292c6912E77@example.org/a.git", "ghp_16C7e42F292c6912E77"),
        ("https_proxy", "me:hunter2@proxy:3128", "hunter2"),
        ("JAVA_OPTIONS", "-Xmx1g -Ddb.password=hunter2", "hunter2"),
        ("DATABASE_URL", "jdbc:postgresql://db/app?password=hunter2&ssl=true", "hunter2"),
        ("JAVA_OPTIONS", "-Ddb=postgres://app:hunter2@db/app -Xmx1g", "hunter2"),
        ("TOOL_FLAGS", "--set=password=hunter2", "hunter2"),
        ("MINE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
        ("MINE", "eyJhbGciOiJIUzI1NiJ9.e30.abcde", "eyJhbGciOiJIUzI1NiJ9.e30.abcde"),
        ("HEADER", "Bearer 8f3a9c1d7e5b2a4c6d8e", "8f3a9c1d7e5b2a4c6d8e"),
        (
            "DEPLOY",
            "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN/Bgkq\n-----END PRIVATE KEY-----",
            "MIIEvQIBADAN/Bgkq",
        ),
    ],
)
def test_a_credential_is_found_by_its_name_or_its_shape(name, value, secret):
    assert secret in credentials_in({name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PATH", "/usr/local/bin:/home/me/.nvm/versions/node/v24.19.0/bin"),
        ("FIXTURE", "/tmp/pytest-17/test_keys0/stream.jsonl"),
        ("PATH", "/opt/keybase:/usr/bin"),
        ("TARGET", "src/components/Button.tsx"),
        ("PYTHONPATH", "src:tests/unit"),
        ("SETTINGS", "verification-rules.json"),
        ("SERVER", "staging.example.org"),
        ("BARO_MODE", "parallel"),
        ("AUTH_MODE", "subscription"),
        ("JAVA_OPTIONS", "-Dauth=true -Dauthor=Someone"),
        ("SSO_URL", "http://keycloak:8080/realms"),
        ("BARO_COORDINATION", "collective"),
        ("ANTHROPIC_MODEL", "claude-sonnet-4-5-20250929"),
        ("MAX_OUTPUT_TOKENS", "32000"),
        ("USE_AUTH", "true"),
        ("GIT_AUTHOR_NAME", "Some One"),
        ("OPENAI_BASE_URL", "https://api.example.org/v1"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/passwd"),
    ],
)
def test_an_ordinary_value_is_not_masked(name, value):
    assert credentials_in({name: value}) == []
