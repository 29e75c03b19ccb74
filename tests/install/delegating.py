"""The proof that an installed plugin works: real dsh hands a goal to baro, and hears how it went."""

from dsh_sidecar.testing.model import call, echo, script


def delegate(dsh, baro):
    """With no plugin config, so baro is the one on PATH."""
    dsh.env["PATH"] = f"{baro.folder}:{dsh.env['PATH']}"
    done = dsh.headless(script(call("baro", description="Helpers", prompt="Add the helpers"), echo()))

    assert done.returncode == 0, done.stderr
    assert "3 of 3 stories merged" in done.stdout, done.stdout + done.stderr
    assert baro.runs()[-1].goal == "Add the helpers"
