"""A made-up morning of twelve runs, served to the page in place of the daemon's answers."""

import time

import msgspec

from dsh_sidecar.protocol.dsh import DaemonState, HeldLane, InboxCounts, InboxPage, Panel
from dsh_sidecar.protocol.lanes import Hold
from dsh_sidecar.protocol.review import Base, ChangedFile, Diff, ReviewNote
from dsh_sidecar.protocol.runs import (
    Attempt,
    Milestone,
    Origin,
    Outcome,
    Progress,
    Question,
    Run,
    Story,
    Usage,
)

MINUTE = 60_000
PATCHES = {
    "src/reports/export.py": """\
@@ -1,3 +1,11 @@
+import csv
+import io
 import json
-def export(report):
-    return json.dumps(report.rows)
+def export(report, format="json"):
+    if format == "json":
+        return json.dumps(report.rows)
+    out = io.StringIO()
+    writer = csv.DictWriter(out, report.columns)
+    writer.writeheader()
+    writer.writerows(report.rows)
+    return out.getvalue()
""",
    "src/reports/views.py": """\
@@ -41,4 +41,5 @@ def download(request, report_id):
     report = get_report(request.user, report_id)
-    return Response(export(report))
+    format = request.query.get("format", "json")
+    return Response(export(report, format), content_type=MEDIA_TYPES[format])
""",
    "tests/test_export.py": """\
@@ -0,0 +1,3 @@
+def test_a_comma_in_a_value_is_quoted(report):
+    report.rows = [{"name": "Smith, J"}]
+    assert '"Smith, J"' in export(report, "csv")
""",
}


class Morning:
    """Change `runs`, `patches` or `orchestrations` before `serve`. `actions` is what the page then sent."""

    def __init__(self):
        self.now = int(time.time() * 1000)
        self.patches = dict(PATCHES)
        self.orchestrations = []
        self.actions = []
        self.runs = []
        self.lanes = [HeldLane("gemini", Hold("login", names=["gemini"], needs_person=True))]
        asked = Question("q", "Should the helpers still accept plain numbers?", self.now + 2 * MINUTE)
        self.add("Migrate the helpers to BigInt", "code/maths", 1, state="waiting", question=asked)
        log = [Milestone(n, self.now - (4 - n) * MINUTE, "story", f"S{n} merged") for n in (1, 2)]
        running = {
            "activity": "S3: npm test -- --grep refresh",
            "milestones": log,
            "expected_ms": 18 * MINUTE,
        }
        self.add("Add OAuth login", "acme/api", 9, state="running", progress=Progress(2, 4), **running)
        limit = Hold("rate_limit", self.now + 95 * MINUTE, names=["claude"])
        self.add(
            "Split the billing module", "acme/shop", 50, state="queued", hold=limit, progress=Progress(1, 3)
        )
        failure = ("verification_failed", "npm test failed: 2 of 118 tests, in parser.test.js", "revise")
        self.finish("Rewrite the query parser", "acme/api", 40, *failure, lanes=["claude", "codex"])
        self.finish("Export reports as CSV", "acme/shop", 75)
        self.finish("Add rate limiting", "acme/api", 110)
        self.finish("Add rate limiting", "globex/api", 140, lanes=["codex"])
        conflict = ReviewNote("main has also changed src/cart.py.", code="LAND_CONFLICT")
        self.finish("Round prices in the cart", "acme/shop", 170, review_note=conflict)
        self.finish("Document the webhooks", "acme/docs", 200, "untested", "No test ran.", "test_then_land")
        self.finish("Cache the product search", "acme/shop", 260)
        self.finish("Drop support for Node 18", "globex/api", 320)
        self.finish("Fix the flaky upload test", "acme/api", 380)

    def add(self, label, place, minutes_ago, lanes=("claude",), **fields):
        number, began = len(self.runs) + 1, self.now - minutes_ago * MINUTE
        stories = [Story(f"S{n}", title, "merged") for n, title in enumerate(["Encode", "Serve", "Test"], 1)]
        usual = {
            "run_id": f"{number * 0x9E3779B97F4A % 16**12:012x}",
            "cwd": f"/home/me/{place}",
            "repository": f"/home/me/{place}",
            "goal": f"{label}. Keep the existing behaviour, and add tests.",
            "base": Base("5d41402abc4b2a76b9719d911017c592ae0c1f3b", "main"),
            "attempts": [Attempt(lane, "its record is the best") for lane in lanes],
            "usage": Usage(cost_usd=0.6 + number * 0.37 % 2),
            "phase": "executing",
            "progress": Progress(3, 3),
            "stories": stories,
            "origin": Origin(background=True),
            "created_at": began,
            "started_at": began,
        }
        empty = {"activity": "", "stream_path": "", "milestones": [], "warnings": [], "env_names": []}
        absent = dict.fromkeys(["question", "finished_at", "expected_ms", "baro_log_path", "outcome"])
        self.runs.append(Run(label=label, **absent | empty | usual | fields))

    def finish(self, label, place, minutes_ago, verdict="succeeded", reason="", step="land", **fields):
        stop = "completed" if verdict in ("succeeded", "untested") else "error"
        branch = f"baro/{label.lower().replace(' ', '-')}"
        outcome = Outcome(stop, verdict, None, 3, 3, branch, None, reason, reason=reason, next_action=step)
        outcome.files_changed = len(PATCHES)
        ended = {"state": "finished", "review": "pending", "finished_at": self.now - minutes_ago * MINUTE}
        self.add(label, place, minutes_ago + 17, outcome=outcome, **ended | fields)
        for attempt in self.runs[-1].attempts:
            attempt.classification = verdict

    def serve(self, context):
        context.route("**/api/dsh-sidecar.*", self._answer)

    def _answer(self, route):
        name = route.request.url.rpartition(".")[2]
        if name == "stream":
            return None  # Left open, as a stream with no news is.
        finished = [run for run in self.runs if run.outcome]
        unseen = [run.run_id for run in finished if run.outcome.stop_reason == "error"]
        params = route.request.post_data_json
        if name == "panel":
            shown = [run for run in self.runs if not run.outcome] + finished[:5]
            counts = InboxCounts(len(unseen), len(finished) - len(unseen), 1)
            unseen += [each.route_id for each in self.orchestrations if each.status == "failed"]
            document = Panel(DaemonState(), shown, self.orchestrations, unseen, counts, self.lanes, False)
            return route.fulfill(body=msgspec.json.encode({"source": "stream", "document": document}))
        if name == "inbox":
            result = InboxPage(finished[: params["limit"]], unseen)
        elif name == "run":
            result = next(run for run in self.runs if run.run_id == params["runId"])
        elif name == "diff":
            paths = [params["path"]] if "path" in params else self.patches
            files = [ChangedFile(path, *map(self.patches[path].count, ["\n+", "\n-"])) for path in paths]
            result = Diff(files, self.patches.get(params.get("path"), ""), False, "", "", "")
        else:
            self.actions.append(params)
            result = {"run": None}
        return route.fulfill(body=msgspec.json.encode({"ok": True, "result": result}))
