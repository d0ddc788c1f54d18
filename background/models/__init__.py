from background.models.clusters import Cluster
from background.models.routines import Routine, RoutineRun, RoutineStep
from background.models.runs import Chain, Chunk, Level, LogEntry, Run, Status
from background.models.settings import Limits, Notify, ProcessSettings, SettingChange

__all__ = [
    "Chain",
    "Chunk",
    "Cluster",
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
]
