"""The push and the pull request."""

import sys

from dsh_sidecar.testing.baro.endings import Verdict
from dsh_sidecar.testing.baro.git import GitError, ask_git, git
from dsh_sidecar.testing.baro.integration import Integration
from dsh_sidecar.testing.baro.work import write_files

# baro gives this reason for any push that the remote refuses.
_PUSH_ERROR = "Rebase conflict detected, push skipped"
_DECISIONS = "adr/0001-one-file-for-each-story.md"


def announce_branch(integration: Integration) -> None:
    """A run that publishes pushes its branch before any story has run."""
    host, branch = integration.host, integration.branch
    if not _publishes(integration):
        no_remote = "[git] no origin remote — skipping push (preview/local run)"
        print(
            f"[git] local-only — not pushing {branch}" if host.invocation.local_only else no_remote,
            file=sys.stderr,
        )
        host.log("_git", f"[git] local-only; not pushing {branch}")
    elif refusal := _push(integration, "-u", "origin", branch):
        print(f"[git] push -u origin {branch} failed (best-effort): {refusal}", file=sys.stderr)
        said = f'repository command "git push" git exited with code 1\n{refusal}'
        host.log("_git", f"[git] push -u origin {branch} failed (best-effort): {said}")
    else:
        host.log("_git", f"[git] pushed -u origin {branch}")


def publish(integration: Integration, verdict: Verdict) -> None:
    """Pushes whichever branch is checked out by now. A run that failed gets a pull request too."""
    host = integration.host
    if host.scenario.ending == "push_failed":
        _report_failed_push(integration, verdict)
    elif _publishes(integration):
        host.log("_git", "[git] pushing...")
        if _push(integration, "origin", git(integration.tree, "branch", "--show-current")):
            _report_failed_push(integration, verdict)
        else:
            host.log("_git", "[git] push ok")
            host.emit("push_status", id="_git", success=True, error=None)
        host.emit("finalize_start")
        host.emit("finalize_complete", pr_url=_open_pull_request(integration, verdict))


def _publishes(integration: Integration) -> bool:
    local_only = integration.host.invocation.local_only
    return not local_only and bool(ask_git(integration.tree, "remote", "get-url", "origin"))


def _push(integration: Integration, *args: str) -> str | None:
    """git's words, if it fails."""
    try:
        git(integration.tree, "push", *args)
    except GitError as error:
        return str(error)
    return None


def _report_failed_push(integration: Integration, verdict: Verdict) -> None:
    host = integration.host
    host.log("_git", "[git] push rejected (attempt 1/3), pulling and retrying...")
    host.log("_git", "[git] conflict detected, skipping")
    host.emit("push_status", id="_git", success=False, error=_PUSH_ERROR)
    verdict.reason = verdict.reason or f"run push failed: {_PUSH_ERROR}"


def _open_pull_request(integration: Integration, verdict: Verdict) -> str | None:
    scenario, branch = integration.host.scenario, integration.branch

    def log(line: str) -> None:
        integration.host.log("_finalizer", f"[finalizer] {line}")

    if verdict.reason and not integration.passed:
        log(f"run failed with no branch changes ({verdict.reason}); skipping PR")
        return None
    if verdict.reason:
        log(f"run failed after producing changes; opening checkpoint PR ({verdict.reason})")
    notes = {_DECISIONS: "# One file for each story\n", "adr/runtime-amendments.md": f"Made on {branch}\n"}
    write_files(integration.tree, {**notes})
    ask_git(integration.tree, "add", "--force", *notes)
    ask_git(integration.tree, "commit", "-m", "docs: architecture decisions and runtime amendments", *notes)
    log("wrote 1 ADR(s) plus runtime amendments to adr/")
    if refusal := _push(integration, "origin", branch):
        log(f"pre-PR push: {refusal.splitlines()[0].strip()}")
    log(f"opening {'checkpoint ' if verdict.reason else ''}PR on main ← {branch}")
    if scenario.gh_error:
        log(f"gh pr create failed: {scenario.gh_error.splitlines()[0]}")
        return None
    log(f"PR opened: {scenario.pr_url}")
    return scenario.pr_url
