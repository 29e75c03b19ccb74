"""`setup` and `uninstall`, run as a user runs them, on a machine without a systemd user manager."""

import json
import stat

import pytest

from dsh_sidecar.install.shim import shim_source
from dsh_sidecar.testing.baro import Scenario

OTHER_PLUGINS = {
    "name": "dsh-profile-web",
    "description": "Zoë's own",
    "dependencies": {"dsh-themes": "^1.2.0"},
    "dsh": {"profile": {"bundles": ["@deepseek-ai/dsh-base", "dsh-themes"], "patchReload": "startup"}},
}


def profile_folder(sidecar, name="web"):
    return sidecar.home / ".dsh/profiles" / name


def make_profile(sidecar, manifest, name="web"):
    folder = profile_folder(sidecar, name)
    folder.mkdir(parents=True)
    text = (
        manifest if isinstance(manifest, str) else json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
    )
    (folder / "package.json").write_text(text)
    return folder


def manifest_of(folder):
    return json.loads((folder / "package.json").read_text())


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def succeed(sidecar, *args, **options):
    done = sidecar.cli(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_without_systemd_setup_says_so_and_installs_into_the_web_profile(sidecar):
    said = succeed(sidecar, "setup")

    assert "no systemd user manager" in said
    assert not (sidecar.root / "config/systemd").exists()
    assert sidecar.pid is None
    bundles = manifest_of(profile_folder(sidecar))["dsh"]["profile"]["bundles"]
    assert bundles == ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app", "dsh-sidecar"]
    plugin = profile_folder(sidecar) / "node_modules/dsh-sidecar"
    assert contents(plugin / "panel") == contents(shim_source() / "panel")
    assert not (plugin / "node_modules").exists()
    assert json.loads((plugin / "sidecar.json").read_text())["socket"] == str(sidecar.socket)


def test_a_profile_keeps_what_it_held_and_uninstall_restores_it_byte_for_byte(sidecar):
    folder = make_profile(sidecar, OTHER_PLUGINS)
    (folder / "package.json").chmod(0o600)
    (folder / "cordis.patch.yml").write_text("# mine\n- id: themes\n")
    (folder / "node_modules/dsh-themes").mkdir(parents=True)
    before = contents(folder)

    succeed(sidecar, "setup", "--no-service")

    manifest = manifest_of(folder)
    assert manifest["dependencies"] == {"dsh-themes": "^1.2.0", "dsh-sidecar": "file:vendor/dsh-sidecar"}
    assert manifest["dsh"]["profile"]["bundles"] == ["@deepseek-ai/dsh-base", "dsh-themes", "dsh-sidecar"]
    assert stat.S_IMODE((folder / "package.json").stat().st_mode) == 0o600

    succeed(sidecar, "uninstall")

    assert contents(folder) == before


def test_a_repeat_renews_every_profile_that_has_the_plugin_and_no_other(sidecar):
    make_profile(sidecar, OTHER_PLUGINS)
    make_profile(sidecar, "{broken", "abandoned")
    succeed(sidecar, "setup", "--profile", "headless", "--profile", "sdk", "--no-service")
    installed = contents(sidecar.home)
    plugin = profile_folder(sidecar, "sdk") / "node_modules/dsh-sidecar"
    (plugin / "index.js").write_text("// an older release")
    (plugin / "since-removed.js").touch()

    succeed(sidecar, "setup", "--no-service")

    assert contents(sidecar.home) == installed


def test_a_repeat_replaces_the_daemon_and_its_run_goes_on(sidecar, runs, baro):
    baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    runs.until(run_id, lambda run: run["progress"]["completed"] == 2)
    older = sidecar.pid

    assert "Restarted the daemon" in succeed(sidecar, "setup")

    assert sidecar.pid not in (None, older)
    baro.release("S3")
    assert runs.outcome(run_id)["classification"] == "succeeded"


def test_links_are_followed_for_the_manifest_and_never_for_deletion(sidecar, tmp_path):
    (tmp_path / "dotfiles.json").write_text("\ufeff" + json.dumps(OTHER_PLUGINS, indent=1), newline="\r\n")
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/index.js").write_text("// work in progress")
    folder = profile_folder(sidecar)
    (folder / "node_modules").mkdir(parents=True)
    (folder / "package.json").symlink_to(tmp_path / "dotfiles.json")
    (folder / "node_modules/dsh-sidecar").symlink_to(tmp_path / "checkout")

    succeed(sidecar, "setup", "--no-service")

    assert "dsh-sidecar" in json.loads((tmp_path / "dotfiles.json").read_text())["dependencies"]
    assert (tmp_path / "checkout/index.js").read_text() == "// work in progress"


@pytest.mark.parametrize(
    ("name", "manifest", "cause"),
    [
        ("../up", None, "not a dsh profile name"),
        ("wbe", None, "Choose from acp, headless"),
        ("web", '{"name": "web",}', "not JSON"),
        ("web", "[]", "must be JSON objects"),
        ("web", '{"dsh": {"profile": {"bundles": "all"}}}', "a list"),
    ],
)
def test_one_bad_profile_is_refused_before_any_is_changed(sidecar, name, manifest, cause):
    if manifest:
        make_profile(sidecar, manifest)
    before = contents(sidecar.root)

    done = sidecar.cli("setup", "--profile", "headless", "--profile", name)

    assert done.returncode != 0
    assert cause in done.stderr
    assert contents(sidecar.root) == before


def test_a_broken_config_is_refused_while_the_working_daemon_is_still_up(sidecar):
    working = sidecar.start().pid
    sidecar.configure(maxRuns=0)

    done = sidecar.cli("setup")

    assert (done.returncode, sidecar.pid) == (2, working)
    assert "maxRuns" in done.stderr


def test_a_home_that_cannot_be_written_is_named(sidecar):
    (sidecar.home / ".dsh").write_text("a file")

    done = sidecar.cli("setup")

    assert done.returncode == 1
    assert done.stderr.startswith(f"error: Cannot change {sidecar.home}/.dsh")


def test_a_plugin_that_we_replace_is_kept_and_pointed_out(sidecar):
    folder = make_profile(sidecar, {"dsh": {"profile": {"bundles": ["baro-dsh"]}}})

    assert "dsh plugin --profile web remove baro-dsh" in succeed(sidecar, "setup")
    assert "baro-dsh" in manifest_of(folder)["dsh"]["profile"]["bundles"]


def test_uninstall_stops_the_daemon_and_keeps_the_runs(sidecar, runs):
    run_id = runs.start()
    runs.wait(run_id)

    assert str(sidecar.state) in succeed(sidecar, "uninstall")

    assert sidecar.pid is None
    sidecar.start()
    assert runs.outcome(run_id)["classification"] == "succeeded"


def test_uninstall_goes_on_past_a_broken_profile_and_reports_it(sidecar):
    succeed(sidecar, "setup")
    make_profile(sidecar, "{broken", "abandoned")

    done = sidecar.cli("uninstall")

    assert done.returncode == 1
    assert "abandoned/package.json" in done.stderr
    assert manifest_of(profile_folder(sidecar))["dependencies"] == {}


def test_uninstall_removes_the_units_even_when_the_manager_is_out_of_reach(sidecar):
    units = sidecar.root / "config/systemd/user"
    (units / "sockets.target.wants").mkdir(parents=True)
    for name in ("dsh-sidecar.socket", "other.socket"):
        (units / name).touch()
        (units / "sockets.target.wants" / name).symlink_to(units / name)

    succeed(sidecar, "uninstall")

    assert sorted(path.name for path in units.rglob("*.socket")) == ["other.socket"] * 2


def write_learning(sidecar, text=None):
    belief = {"alpha": 12, "beta": 2}
    snapshot = {
        "revision": 10,
        "reliability": {"ada": belief},
        "skillReliability": {"ada\0code": belief},
        "synergy": {},
        "costFidelity": {"ada": belief},
        "latencyFidelity": {"ada": belief},
        "successModel": {"learningRate": 0.08, "l2": 0.001, "updates": 10, "bias": -1.1, "weights": {}},
    }
    stored = {
        "unit": {"name": "sage_router_learning", "version": 1},
        "tables": {"state": {"global": snapshot}},
    }
    path = sidecar.home / ".dsh/storages/sage_router_learning.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text or json.dumps(stored))
    return path


def learned_agents(sidecar):
    return [agent["agentId"] for agent in sidecar.connect().call("sage.stats")["agents"]]


def test_the_original_routers_learning_is_imported_once_and_its_file_is_untouched(sidecar):
    source = write_learning(sidecar)
    before = (source.read_bytes(), source.stat().st_mtime_ns)

    assert "Imported" in succeed(sidecar, "setup")
    assert learned_agents(sidecar) == ["ada"]

    sidecar.connect().call("sage.reset")
    assert "Imported" not in succeed(sidecar, "setup")
    assert learned_agents(sidecar) == []
    assert (source.read_bytes(), source.stat().st_mtime_ns) == before


def test_learning_that_cannot_be_read_is_a_warning_and_is_tried_again(sidecar):
    write_learning(sidecar, '{"tables": ')
    assert "was not imported" in succeed(sidecar, "setup")

    write_learning(sidecar)
    assert "Imported" in succeed(sidecar, "setup")


def test_no_service_is_remembered_until_the_service_is_asked_for(sidecar, tmp_path):
    calls = tmp_path / "calls"
    (tmp_path / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {calls}\n')
    (tmp_path / "systemctl").chmod(0o755)
    sidecar.env["PATH"] = str(tmp_path)

    succeed(sidecar, "setup", "--no-service")
    assert "Left systemd alone" in succeed(sidecar, "setup")
    assert not calls.exists()

    succeed(sidecar, "setup", "--service")
    assert "enable" in calls.read_text()
    assert "Enabled" in succeed(sidecar, "setup")
