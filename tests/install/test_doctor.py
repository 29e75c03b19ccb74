"""Each fault that `doctor` knows is really made, and its fix is really run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from dsh_sidecar import __version__
from tests.support.waiting import until

OLDER_DAEMON = """
import runpy, dsh_sidecar
dsh_sidecar.__version__ = "0.0.1"
runpy.run_module("dsh_sidecar.server", run_name="__main__")
"""


class Patient:
    """A sound installation. Its PATH holds little, so that a test can take programs away."""

    def __init__(self, sidecar, baro):
        self.sidecar, self.bin = sidecar, baro.folder
        for program in ("git", "chmod"):
            (self.bin / program).symlink_to(shutil.which(program))
        (self.bin / "dsh-sidecar").symlink_to(Path(sys.prefix, "bin/dsh-sidecar"))
        for program in ("claude", "bwrap", "socat"):
            self.program(program, "exit 1")
        self.program("dsh", "echo 0.2.1")
        sidecar.env["PATH"] = str(self.bin)
        self.profile = sidecar.home / ".dsh/profiles/web"
        self.plugin = self.profile / "node_modules/dsh-sidecar"
        assert sidecar.cli("setup").returncode == 0

    def examine(self):
        done = self.sidecar.cli("doctor", "--json")
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["ok"] else 1)
        return report["findings"]

    def failures(self):
        found = {one["check"]: one for one in self.examine() if one["status"] == "failure"}
        assert all(one["fix"] for one in found.values())
        return found

    def write_config(self, text):
        self.sidecar.configure()
        self.sidecar.config_file.write_text(text)

    def apply(self, finding):
        subprocess.run(finding["fix"], shell=True, env=self.sidecar.env, check=True, capture_output=True)

    def program(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def patient(sidecar, baro):
    return Patient(sidecar, baro)


def test_a_sound_installation_passes_and_baro_is_given_no_goal(patient, baro):
    (patient.bin / "dsh").unlink()  # The real one, which is slow to start, is then found.

    findings = patient.examine()

    assert {one["check"]: one["status"] for one in findings} == {
        **dict.fromkeys(
            ["config", "daemon", "socket", "baro", "lane", "git", "dsh", "plugin", "clash"], "ok"
        ),
        **dict.fromkeys(["units", "linger"], "skipped"),
    }
    assert [one["detail"][:5] for one in findings if one["check"] == "dsh"] == ["0.1.2"]
    assert baro.runs() == []


def test_missing_broken_and_unsupported_programs_fail_each_with_its_fix(patient):
    (patient.bin / "git").unlink()
    patient.program("baro", r"printf 'node: \033[2Jnot found' >&2; exit 127")
    patient.program("dsh", "echo 0.3.0")

    done = patient.sidecar.cli("doctor")

    assert done.returncode == 1
    for expected in (
        "'git' was not found",
        "node: not found",
        "support 0.3.0",
        "fix: npm install -g baro-ai",
    ):
        assert expected in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("3 failures, 0 warnings.\n")


def test_baro_is_looked_for_where_the_config_says(patient):
    patient.sidecar.configure(command="/nowhere/baro")

    assert "/nowhere/baro" in patient.failures()["baro"]["detail"]


def test_a_command_under_the_home_folder_is_found(patient, baro):
    (patient.sidecar.home / "mine").symlink_to(baro.command)
    patient.sidecar.configure(command="~/mine")

    assert patient.failures() == {}


@pytest.mark.parametrize(
    ("config", "check", "cause"),
    [
        ('notify = ["notfy-send"]', "notify", "'notfy-send' was not found"),
        ('lane = "cloud"\n[lanes.claude]', "lane", "The lanes are: claude"),
        ('[lanes.fine]\n[lanes.odd]\nargs = ["--lm", "codex"]', "lane", "unexpected argument '--lm'"),
        ('[lanes.odd]\nargs = ["--detach"]', "lane", "odd: Remove --detach"),
        ('[lanes.odd]\ncommand = "baro-next"', "baro", "'baro-next' was not found"),
        ('[repos."~/shop"]\nargs = ["--story-llm=pi"]', "lane", "in ~/shop: pi is not on PATH"),
    ],
)
def test_a_setting_that_a_run_would_trip_over_fails(patient, config, check, cause):
    patient.write_config(config)

    assert any(
        cause in one["detail"]
        for one in patient.examine()
        if (one["check"], one["status"]) == (check, "failure")
    )


def test_a_table_for_a_misspelt_repository_is_a_warning(patient):
    patient.write_config('[repos."~"]\n[repos."~/shpo"]')

    [warning] = [one for one in patient.examine() if one["status"] == "warning"]

    assert "~/shpo" in warning["detail"]


def test_a_lanes_flag_replaces_the_common_one(patient):
    patient.write_config('args = ["--llm", "codex"]\n[lanes.mine]\nargs = ["--llm", "claude"]')

    assert [one["detail"] for one in patient.examine() if one["check"] == "lane"] == ["mine: runs on claude"]


def test_only_a_newer_baro_needs_a_sandbox(patient):
    def faults():
        return [one["detail"] for one in patient.examine() if one["status"] == "failure"]

    lanes = '[lanes.a]\n[lanes.b]\nargs = ["--llm", "codex"]\n'
    patient.program("codex", "exit 1")
    (patient.bin / "socat").unlink()
    patient.write_config(lanes)
    patient.program("baro", "echo --llm")
    assert faults() == []

    patient.program("baro", "echo --llm --base")
    claude, codex = faults()
    assert claude.startswith("a: this baro's sandbox needs socat")
    assert codex.startswith("b: this baro has no sandbox for codex")

    patient.write_config(lanes + 'env = { BARO_UNSAFE_NO_SANDBOX = "1" }')
    assert faults() == [claude]


@pytest.mark.parametrize(
    ("config", "check", "cause"),
    [
        ("{agents: [{agentId: self, skills: {code: 7}, cost: 1, latencyMs: 1}]}", "profile", "skills"),
        ("{maxCost: 2, env: {KEY: !!js process.env.KEY}}", "profile", "Did you mean `maxCostUsd`"),
        ("{env: {KEY: sk-in-the-file}", "profile", "not valid YAML, at line"),
        ("{args: [--lm, codex]}", "lane", "from dsh"),
    ],
)
def test_a_bad_row_in_a_profile_fails(patient, config, check, cause):
    (patient.profile / "cordis.patch.yml").write_text(f"- id: dsh-sidecar\n  config: {config}\n")

    detail = patient.failures()[check]["detail"]

    assert cause in detail
    assert "sk-in-the-file" not in detail


def test_a_profile_is_read_as_dsh_reads_it(patient):
    rows = """\
        - id: another-plugin
          config: {whatever: !!js 1 + 1}
        - id: dsh-sidecar
          config:
            maxCostUsd: 2e1
            timeoutMs: !!js 60 * 1000
            env: {VERBOSE: no, KEY: !!js process.env.KEY}
    """
    (patient.profile / "cordis.patch.yml").write_text(textwrap.dedent(rows), "utf-8-sig", newline="\r\n")

    [finding] = [one for one in patient.examine() if one["check"] == "profile"]

    assert (finding["status"], finding["detail"].endswith(": timeoutMs)")) == ("ok", True)


def test_an_old_git_fails_and_an_untested_dsh_is_a_warning(patient):
    patient.program("git", "echo git version 2.25.1")
    patient.program("dsh", "echo 0.2.2-rc.1")

    found = {one["check"]: one["status"] for one in patient.examine() if one["fix"]}

    assert found == {"git": "failure", "dsh": "warning"}


def test_a_bad_config_is_named_and_so_is_the_daemon_that_cannot_start(patient):
    patient.sidecar.configure(maxRun=2)

    failures = patient.failures()

    assert list(failures) == ["config", "daemon"]
    assert "maxRun" in failures["config"]["detail"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda plugin: edit_json(plugin / "package.json", version="0.0.1"), f"the daemon is {__version__}"),
        (lambda plugin: edit_json(plugin / "sidecar.json", command=["/gone/python"]), "/gone/python"),
        (lambda plugin: edit_json(plugin / "sidecar.json", env={"XDG_STATE_HOME": "/old"}), "=/old"),
        (shutil.rmtree, "missing or damaged"),
    ],
    ids=["older", "moved", "other-state", "deleted"],
)
def test_a_plugin_that_does_not_fit_fails_until_its_fix_is_run(patient, damage, cause):
    damage(patient.plugin)

    finding = patient.failures()["plugin"]

    assert cause in finding["detail"]
    patient.apply(finding)
    assert patient.failures() == {}


def test_each_plugin_that_we_replace_is_a_clash(patient):
    bundles = ["baro-dsh", "dsh-sage-router", "dsh-sidecar"]
    edit_json(patient.profile / "package.json", dsh={"profile": {"bundles": bundles}})

    assert [one["fix"] for one in patient.examine() if one["status"] == "failure"] == [
        "dsh plugin --profile web remove baro-dsh",
        "dsh plugin --profile web remove dsh-sage-router",
    ]


def test_a_lock_on_dshs_settings_is_a_warning_once_it_is_old(patient):
    def fixes():
        return [one["fix"] for one in patient.examine() if one["status"] == "warning"]

    lock = patient.sidecar.home / ".dsh/settings.yaml.lock"
    lock.touch()
    assert fixes() == []

    os.utime(lock, (0, 0))
    assert fixes() == [f"rm {lock}"]


def test_a_socket_open_to_others_fails_until_its_fix_is_run(patient):
    patient.sidecar.start().socket.parent.chmod(0o755)

    patient.apply(patient.failures()["socket"])

    assert patient.failures() == {}


def test_a_frozen_daemon_does_not_hang_the_doctor(patient):
    frozen = patient.sidecar.start().pid
    os.kill(frozen, signal.SIGSTOP)

    assert patient.failures()["daemon"]["fix"].startswith(f"kill -9 {frozen} ")


def test_a_daemon_of_another_version_fails_until_its_fix_is_run(patient):
    with subprocess.Popen([sys.executable, "-c", OLDER_DAEMON], env=patient.sidecar.env) as daemon:
        try:
            until(patient.sidecar.socket.exists)
            finding = patient.failures()["daemon"]
            assert finding["detail"].startswith("0.0.1, pid")
            patient.apply(finding)
            assert daemon.poll() == 0
        finally:
            daemon.kill()

    assert patient.failures() == {}
