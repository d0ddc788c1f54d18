from argparse import ArgumentParser
from typing import Any

from background.actors import Actor
from background.errors import Refused
from background.management.base import RefusingCommand, positive
from billing.calc.errors import RuleError
from billing.invoicing.finding import ids_of
from billing.invoicing.holds import set_hold
from billing.models import Contract


class Command(RefusingCommand):
    help = "Put a contract line on hold, or release it. A released line catches up at the next bill run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("contract", help="the contract's reference")
        parser.add_argument("line", type=positive, help="the line's number")
        parser.add_argument("--release", action="store_true")

    def handle(self, *, contract: str, line: int, release: bool, **options: Any) -> None:
        try:
            set_hold(ids_of(Contract, [contract])[0], line, held=not release, actor=Actor.of_command())
        except RuleError as error:
            raise Refused(str(error)) from None
        self.stdout.write(f"Line {line} of {contract} is {'released' if release else 'on hold'}.")
