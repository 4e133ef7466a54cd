"""The parts that a page can ask for, by name."""

from maar.ui.feeds import Part
from maar.ui.parts import cluster, history, job, jobs, queues, settings, timeline

_REPLAY_SECONDS = 2
_HISTORY_SECONDS = 30

PARTS = {
    "session": Part(queues.session),
    "map": Part(cluster.node_map, ("resource",)),
    "idle": Part(cluster.idle, ("resource",), _REPLAY_SECONDS, is_replay=True),
    "summary": Part(jobs.summary),
    "queues": Part(queues.tree),
    "lines": Part(queues.lines, (), _REPLAY_SECONDS, is_replay=True),
    "jobs": Part(jobs.listed, ("search", "state", "queue", "sort", "page")),
    "job": Part(job.job, ("namespace", "name")),
    "explanation": Part(job.explanation, ("namespace", "name"), _REPLAY_SECONDS, is_replay=True),
    "timeline": Part(timeline.ahead, ("span",)),
    "attempts": Part(history.attempts, ("span",), _HISTORY_SECONDS),
    "usage": Part(history.usage, ("span",), _HISTORY_SECONDS),
    "settings": Part(settings.in_effect),
}
