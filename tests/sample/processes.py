from background.process import register
from tests.sample.jobs import PROCESSES

for process in PROCESSES:
    register(process)
