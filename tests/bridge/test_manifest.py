import json

import jsonschema

from dsh_sidecar import __version__
from dsh_sidecar.bridge.manifest import manifest_text
from tests.support.dsh import SHIM


def test_the_committed_manifest_is_current():
    advice = "run: python -m dsh_sidecar.bridge.manifest > plugin_shim/manifest.json"
    assert (SHIM / "manifest.json").read_text() == manifest_text() + "\n", advice


def test_every_tool_schema_is_valid_and_free_of_what_providers_refuse():
    text = manifest_text().replace('"$SKILLS"', '["code"]')
    for tool in json.loads(text)["tools"]:
        jsonschema.Draft202012Validator.check_schema(tool["parameters"])
        assert tool["description"]
    assert not [keyword for keyword in ("$ref", "anyOf", "oneOf", "{{") if keyword in text]


def test_the_plugin_has_the_version_of_the_daemon_and_no_dependency():
    package = json.loads((SHIM / "package.json").read_text())
    assert package["version"] == __version__
    assert not {"dependencies", "peerDependencies"} & package.keys()
