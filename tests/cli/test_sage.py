"""`dsh-sidecar sage`, as a user runs it."""

import json
import re

import pytest

from dsh_sidecar.protocol.rpc import MAX_REQUEST_BYTES
from tests.support.sage import agent, original_snapshot, step, storage_file, task
from tests.support.sidecar import Sidecar


@pytest.fixture(scope="module")
def sage():
    with Sidecar() as sidecar:
        yield lambda *args, **options: sidecar.cli("sage", *args, **{"input": ""} | options)


def saved(path, value):
    path.write_text(json.dumps(value, indent=2), encoding="utf-8-sig", newline="\r\n")
    return path


def test_a_task_is_routed_reported_and_shown_in_the_statistics(sage, tmp_path):
    agents = [agent("self", {"code": 0.8}, permissions=["repo"]), agent("outsider", {"code": 0.9})]
    config = saved(tmp_path / "config.json", {"agents": agents})
    file = saved(
        tmp_path / "task.json", task(step("api\x1b[31m", minimum=0.95), requiredPermissions=["repo"])
    )
    assert "Nothing has been learned" in sage("stats").stdout
    shown = sage("route", file, "--config", config).stdout
    assert re.search(r"^api +self +0s +1m00s +0\.80$", shown, re.M)
    assert all(text in shown for text in ("Below the minimum", "Left out: outsider"))
    assert shown.startswith("SELF with self: ")
    assert "\x1b" not in shown
    route_id = re.search(r"sage report (\S+)", shown)[1]
    assert "api=0.8" in sage("report", route_id, "success", "--score", "0.5").stderr
    assert "revision 1" in sage("report", route_id, "failure", "--cost", "0.3", "--time", "3m").stdout
    assert "already" in sage("report", route_id, "0.9").stdout
    row = r"^self +code +0\.80 +0\.[0-7]\d ± 0\.\d\d +1 +0\.[1-3]\d \(0\.10\) +[12]m\d\ds \(1m00s\)$"
    assert re.search(row, sage("stats").stdout, re.M)


def test_learning_is_imported_exported_reset_and_restored(sage, tmp_path):
    original, export = (
        saved(tmp_path / "original.json", storage_file(original_snapshot())),
        tmp_path / "out.json",
    )
    untouched, moved = original.read_bytes(), ("--learner", "moved")
    assert json.loads(sage("import", original, *moved, "--json").stdout) == {"revision": 1, "changed": True}
    assert original.read_bytes() == untouched
    assert sage("export", export, *moved).returncode == 0
    assert "File exists" in sage("export", export, *moved).stderr
    assert "--yes" in sage("reset", *moved).stderr
    assert "revision 2" in sage("reset", *moved, "--yes").stdout
    assert "Imported" in sage("import", "-", *moved, input=export.read_text()).stdout
    assert "already" in sage("import", original, *moved).stdout
    assert re.search(r"^ada +code +- +0\.\d\d ± 0\.\d\d +12 ", sage("stats", *moved).stdout, re.M)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"requirements": [{"name": "code"},]}', "line 1 column"),
        ('{"requirements": [{"name": "code"}], "budget": NaN}', "'budget' is not a finite"),
        ('{"requirements": [{"name": "code"}], "budget": 1, "budget": 9}', "given twice"),
        ('{"task": {"requirements": [{"name": "code", "wieght": 2}]}}', "wieght"),
    ],
)
def test_a_bad_task_file_is_a_usage_error_that_names_the_cause(sage, text, cause):
    refused = sage("route", "-", input=text)
    assert (refused.returncode, cause in refused.stderr) == (2, True)


def test_an_export_larger_than_a_request_is_imported(sage, tmp_path):
    original = saved(tmp_path / "original.json", storage_file(original_snapshot()))
    sage("import", original, "--learner", "small")
    export = json.loads(sage("export", "--learner", "small").stdout) | {"notes": "x" * MAX_REQUEST_BYTES}

    imported = sage("import", "-", "--learner", "large", input=json.dumps(export))

    assert "Imported" in imported.stdout, imported.stderr
