"""The daemon's own methods and those of runs, the queue, lanes and spending."""

from types import NoneType

from dsh_sidecar.protocol import lanes, review, runs
from dsh_sidecar.protocol.rpc import Empty, Hello, Method

HELLO = Method("hello", Empty, Hello, is_quick=True)
RUN_START = Method("run.start", runs.StartRun, runs.Run)
RUN_GET = Method("run.get", runs.RunRef, runs.Run, is_quick=True)
RUN_WAIT = Method("run.wait", runs.RunRef, runs.Run)
RUN_CANCEL = Method("run.cancel", runs.RunRef, runs.Run)
RUN_RETRY = Method("run.retry", runs.RetryRun, runs.Run)
RUN_LIST = Method("run.list", runs.ListRuns, runs.RunList, is_quick=True)
RUN_ANSWER = Method("run.answer", runs.AnswerRun, runs.Run)
RUN_SEND = Method("run.send", runs.SendToStory, runs.Run)
RUN_WATCH = Method("run.watch", runs.WatchRuns, runs.RunList)
RUN_CHANGED = Method("run.changed", runs.RunsChanged, NoneType)
RUN_CLEAN = Method("run.clean", runs.CleanRuns, runs.Cleaned)
RUN_DIFF = Method("run.diff", runs.DiffRun, review.Diff)
RUN_LAND = Method("run.land", runs.LandRun, runs.Run)
RUN_DISCARD = Method("run.discard", runs.DiscardRun, runs.Run)
RUN_REVISE = Method("run.revise", runs.ReviseRun, runs.Run)
QUEUE_PAUSE = Method("queue.pause", lanes.PauseQueue, lanes.LaneList)
QUEUE_RESUME = Method("queue.resume", lanes.ResumeQueue, lanes.LaneList)
LANE_LIST = Method("lane.list", Empty, lanes.LaneList)
USAGE_GET = Method("usage.get", lanes.GetUsage, lanes.UsageTable)
