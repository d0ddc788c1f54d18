import re
from argparse import ArgumentParser, ArgumentTypeError
from decimal import Decimal
from typing import Any

from django.utils import timezone

from background.actors import Actor
from background.errors import Refused
from background.management.base import iso_date
from billing.invoicing.crediting import credit_part
from billing.invoicing.finding import find_document
from billing.management.base import OperationCommand
from billing.models import Document


def line_amount(text: str) -> tuple[int, Decimal]:
    if not (match := re.fullmatch(r"([0-9]{1,9})=([0-9]{1,15}(?:\.[0-9]{1,9})?)", text)):
        raise ArgumentTypeError(f"{text!r} is not in the form LINE=AMOUNT, such as 2=15.50")
    return int(match[1]), Decimal(match[2])


class Command(OperationCommand):
    help = "Draft a credit note for part of a complete invoice. The credit is for good: it is never billed again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("number", help="the invoice's number")
        parser.add_argument(
            "amounts", nargs="+", type=line_amount, metavar="LINE=AMOUNT", help="a line's position, and a net amount"
        )
        parser.add_argument("--reason", default="", help="printed on the credit note")
        parser.add_argument("--date", type=iso_date, help="the credit note's date (default: today)")
        parser.add_argument("--company", action="append", default=[], metavar="REF", help="whose invoice it is")

    def handle(self, *, number: str, amounts: list[tuple[int, Decimal]], **options: Any) -> None:
        invoice = find_document(number, options["company"])
        line_ids = dict(enumerate(invoice.lines.order_by("id").values_list("id", flat=True), 1))
        if len(dict(amounts)) < len(amounts) or dict(amounts).keys() - line_ids.keys():
            raise Refused(f"Name each line at most once, by its position from 1 to {len(line_ids)}.")
        by_id = {line_ids[position]: amount for position, amount in amounts}
        note_id = credit_part(
            invoice.pk,
            by_id,
            day=options["date"] or timezone.localdate(),
            reason=options["reason"],
            actor=Actor.of_command(),
        )
        self.stdout.write(f"{Document.objects.get(pk=note_id)} made. Complete it to give it a number.")
