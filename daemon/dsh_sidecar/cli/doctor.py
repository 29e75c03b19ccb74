import sys
from dataclasses import asdict

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json, styled
from dsh_sidecar.install.findings import Finding
from dsh_sidecar.text import counted, plain

_LOOKS = {
    "ok": ("ok", "green"),
    "skipped": ("-", "dim"),
    "warning": ("warn", "yellow"),
    "failure": ("FAIL", "red"),
}


def command(as_json: Json = False) -> None:
    """Check the installation, and say how to mend it.

    It starts the daemon if need be, and calls no model. Exits 1 if a check failed.

    Example: dsh-sidecar doctor
    """
    from dsh_sidecar.install.doctor import examine  # Help and completion load every verb.

    findings = []
    for finding in examine():
        findings.append(finding)
        if not as_json:
            _print_finding(finding)
    failures, warnings = (sum(one.status == status for one in findings) for status in ("failure", "warning"))
    if as_json:
        print_json({"ok": not failures, "findings": list(map(asdict, findings))})
    else:
        print(f"\n{counted(failures, 'failure')}, {counted(warnings, 'warning')}.")
    sys.exit(1 if failures else 0)


def _print_finding(finding: Finding) -> None:
    mark, colour = _LOOKS[finding.status]
    print(f"{styled(f'{mark:<6}', colour)}{finding.check:<9}{plain(finding.detail)}", flush=True)
    if finding.fix:
        print(plain(f"{'':<15}fix: {finding.fix}"), flush=True)
