from background.models.chunks import Chain, Chunk
from background.models.clusters import Cluster
from background.models.logs import Failure, LogEntry
from background.models.routines import Routine, RoutineRun, RoutineStep
from background.models.runs import Level, Run
from background.models.settings import Limits, Notify, ProcessSettings, SettingChange
from background.models.statuses import Status, Transition

__all__ = [
    "Chain",
    "Chunk",
    "Cluster",
    "Failure",
    "Level",
    "Limits",
    "LogEntry",
    "Notify",
    "ProcessSettings",
    "Routine",
    "RoutineRun",
    "RoutineStep",
    "Run",
    "SettingChange",
    "Status",
    "Transition",
]
