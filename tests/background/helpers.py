from django.db import transaction

from background import runs
from background.configuration import save_changes
from background.models import ProcessSettings, Routine
from tests.engine import DATE
from tests.sample.jobs import Touch


def submit(process="touch", **options):
    return runs.submit(process, date=DATE, **options)


def configure(process=Touch, **values):
    row = ProcessSettings.of(process())
    vars(row).update(values)
    save_changes(row, who="test")


@transaction.atomic  # Or a live cluster could start it before it has its steps.
def make_routine(name, *steps, **fields):
    routine = Routine.objects.create(name=name, label=name, **fields)
    for position, step in enumerate(steps):
        process, params = step if isinstance(step, tuple) else (step, {})
        routine.steps.create(position=position, process=process, params=params)
    return routine
