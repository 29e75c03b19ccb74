import pytest

from dsh_sidecar.bridge.config import parse_config
from dsh_sidecar.protocol.errors import SidecarError

AGENT = {"agentId": "self", "skills": {"general": 0.8}, "cost": 0.08, "latencyMs": 1000, "provider": "local"}


def test_the_keys_of_both_earlier_plugins_share_one_config():
    baro = {"providerName": "baro", "command": "baro", "args": [], "localOnly": True, "cwd": "/x", "env": {}}
    sage = {"agents": [AGENT], "incumbentId": "self", "defaultBudget": 0.3, "weights": {"cost": 0.2}}
    config = parse_config(baro | sage | {"disposeGraceMs": 10})
    assert (config.run.dispose_grace_ms, config.sage.default_budget) == (10, 0.3)


@pytest.mark.parametrize(
    ("written", "code", "words"),
    [
        ({"localonly": False}, "CONFIG_INVALID", "Did you mean `localOnly`?"),
        ({"land": "soon"}, "CONFIG_INVALID", "config.land"),
        ({"args": "--llm codex"}, "CONFIG_INVALID", "config.args"),
        ({"timeoutMs": 0}, "CONFIG_INVALID", "config.timeoutMs"),
        ({"providerName": "my tool"}, "CONFIG_INVALID", "config.providerName"),
        ([], "CONFIG_INVALID", "Expected `object`"),
        ({"beamWidth": 0}, "SAGE_CONFIG_INVALID_LIMIT", "config.beamWidth"),
        ({"agents": [AGENT, AGENT]}, "SAGE_CONFIG_DUPLICATE_AGENT", "self"),
    ],
)
def test_a_bad_config_is_refused_with_the_key_and_where_to_correct_it(written, code, words):
    with pytest.raises(SidecarError) as refusal:
        parse_config(written)
    assert refusal.value.code == code
    assert words in refusal.value.message
    assert "cordis.patch.yml" in refusal.value.message


def test_a_credential_is_in_neither_the_repr_nor_an_error():
    assert "hunter2" not in repr(parse_config({"env": {"KEY": "hunter2"}}))
    with pytest.raises(SidecarError) as refusal:
        parse_config({"env": {"KEY": ["hunter2"]}})
    assert "hunter2" not in refusal.value.message
