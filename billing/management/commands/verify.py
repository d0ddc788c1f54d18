from typing import Any

from django.core.management.base import CommandError

from background.management.base import Exit, RefusingCommand
from billing.attention import headline
from billing.verify import find_faults


class Command(RefusingCommand):
    help = "Audit the books. Names each record that is off, and exits 1 if there is any."

    def handle(self, **options: Any) -> None:
        count = 0
        for fault in find_faults():
            self.stdout.write(fault)
            count += 1
        self.stdout.write(headline())
        if count:
            raise CommandError(f"Faults found: {count:,}.", returncode=Exit.FAILED)
        self.stdout.write("The books are in order.")
