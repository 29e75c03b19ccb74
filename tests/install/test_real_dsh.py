"""What `setup` and `dsh plugin` leave in a profile, as real dsh and real pnpm take it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_sidecar.install.profiles import Profile
from dsh_sidecar.install.shim import shim_source
from tests.install.delegating import delegate
from tests.support.dsh import NEWEST, OLDEST, VERSIONS, Dsh

TOOLS = f"{sys.prefix}/bin:{os.environ['PATH']}"


def succeed(command, env, **options):
    done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def plugin_command(dsh, profile, *arguments):
    succeed(
        [dsh.runtime.dsh, "plugin", "--profile", profile, *arguments],
        dsh.env | {"npm_config_offline": "true"},
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_dsh_delegates_from_a_profile_that_setup_created(sidecar, repo, baro, awkward_python, version):
    sidecar.env["XDG_STATE_HOME"] = str(sidecar.root / "é 5%")
    sidecar.state = sidecar.root / "é 5%/dsh-sidecar"
    with Dsh(version, sidecar, repo) as dsh:
        succeed(
            [awkward_python, "-m", "dsh_sidecar", "setup", "--profile", "headless", "--no-service"], dsh.env
        )
        # Only what setup recorded can now lead to the right folder.
        del dsh.env["XDG_STATE_HOME"]

        delegate(dsh, baro)

    assert Path(f"/proc/{sidecar.pid}/cmdline").read_bytes().startswith(os.fsencode(awkward_python))


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_our_stock_profiles_have_the_bundles_that_dsh_gives_them(sidecar, repo, tmp_path, version):
    with Dsh(version, sidecar, repo) as dsh:
        for name in ("web", "headless", "sdk", "acp", "sdk-minimal"):
            # dsh creates the profile, and then misses pnpm.
            command = [dsh.runtime.dsh, "plugin", "--profile", name, "list"]
            subprocess.run(command, env=dsh.env | {"PATH": ""}, capture_output=True)
            theirs = json.loads(Profile(dsh.home, name).manifest_file.read_text())["dsh"]["profile"]

            assert theirs.items() <= Profile(tmp_path, name).manifest()["dsh"]["profile"].items()


def test_dsh_plugin_add_installs_a_packed_shim(sidecar, repo, baro, tmp_path, pnpm_path, need):
    sidecar.env["PATH"] = pnpm_path
    pack = [need("npm"), "pack", "--offline", "--silent", "--pack-destination", tmp_path]
    tarball = tmp_path / succeed(pack, sidecar.env, cwd=shim_source()).strip()
    with Dsh(OLDEST, sidecar, repo) as dsh:
        for profile in ("web", "headless"):
            plugin_command(dsh, profile, "add", tarball)

        assert "name: dsh-sidecar" in succeed([dsh.runtime.dsh, "--profile", "web", "--dump-config"], dsh.env)
        delegate(dsh, baro)

        findings = json.loads(sidecar.cli("doctor", "--json", env=dsh.env).stdout)["findings"]
        assert [one["status"] for one in findings if one["check"] == "plugin"] == ["ok", "ok"]


def test_adding_another_plugin_with_pnpm_keeps_ours_and_needs_no_registry(sidecar, repo, tmp_path, pnpm_path):
    sidecar.env["PATH"] = pnpm_path
    (tmp_path / "other").mkdir()
    (tmp_path / "other/package.json").write_text('{"name": "other", "version": "1.0.0"}')
    with Dsh(OLDEST, sidecar, repo) as dsh:
        assert sidecar.cli("setup", "--no-service", env=dsh.env).returncode == 0
        profile = Profile(dsh.home, "web")
        before = sorted(profile.plugin_folder.rglob("*"))

        plugin_command(dsh, "web", "add", f"file:{tmp_path / 'other'}")

        assert (profile.folder / "node_modules/other").exists()
        assert profile.loads_plugin()
        assert sorted(profile.plugin_folder.rglob("*")) == before
