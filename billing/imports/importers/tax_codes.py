"""Tax codes: one row a dated rate."""

from datetime import date
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError

from billing.imports.importers.base import Importer, Record, Row, values_in
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Date, Percent, Reference
from billing.imports.summary import CREATED, UNCHANGED, UPDATED
from billing.models import TaxCode, TaxRate
from billing.models.catalogue import TaxCategory


def usual_category(rate: Decimal) -> str:
    return TaxCategory.STANDARD.value if rate else TaxCategory.ZERO.value


class TaxCodes(Importer):
    name, noun, key = "tax_codes", "Tax rates", "tax_code"
    tables = [TaxCode, TaxRate]
    judged_whole = False
    columns = [
        Reference("tax_code", TaxCode.code, required=True),
        Percent("rate", TaxRate.rate, required=True),
        Date("valid_from", TaxRate.valid_from, required=True),
        Choice("category", TaxRate.category, default=""),
        Column("name", TaxCode.name),
        Column("exemption_reason", TaxCode.exemption_reason),
        Column("ledger_account", TaxCode.ledger_account),
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._verdicts: dict[tuple[bool, str], str] = {}
        self._spellings = {words.code(code): code for code in TaxCode.objects.values_list("code", flat=True)}

    def take(self, records: list[Record]) -> None:
        codes = TaxCode.objects.filter(code__in=values_in(records, "tax_code")).prefetch_related("rates")
        known = {code.code: code for code in codes}
        new_codes, edited_codes, rates = [], [], []
        for record in records:
            details = self.agreed(record, "name", "exemption_reason", "ledger_account")
            code = known.get(record[0].cells["tax_code"]) or TaxCode(code=record[0].cells["tax_code"])
            edited = any(getattr(code, name) != value for name, value in details.items())
            for name, value in details.items():
                setattr(code, name, value)
            if not code.pk:
                # A new rate under a slip of the shift key would never reach the lines that it is meant for.
                if (twin := self._spellings.setdefault(words.code(code.code), code.code)) != code.code:
                    self.faults.add(record[0].number, "tax_code", f"{code} differs from {twin} only in its lettering.")
                new_codes.append(code)
            elif edited:
                edited_codes.append(code)
            rates += self._rates(code, record, edited=edited)
        TaxCode.objects.bulk_create(new_codes)
        TaxCode.objects.bulk_update(edited_codes, ["name", "exemption_reason", "ledger_account"])
        TaxRate.objects.bulk_create(
            rates, update_conflicts=True, unique_fields=["tax_code", "valid_from"], update_fields=["rate", "category"]
        )

    def _rates(self, code: TaxCode, record: Record, *, edited: bool) -> list[TaxRate]:
        """Those to write. Rates that the file does not mention stay."""
        stored = {rate.valid_from: rate for rate in code.rates.all()} if code.pk else {}
        seen: dict[date, Row] = {}
        rates = []
        for row in record:
            valid_from, percent = row.cells["valid_from"], row.cells["rate"]
            if (first := seen.setdefault(valid_from, row)) is not row:
                if first.cells != row.cells:
                    self.faults.add(row.number, "valid_from", f"Row {first.number} has {code} from this date too.")
                continue
            old = stored.get(valid_from)
            kept = old.category if old and "category" not in self.given and bool(old.rate) == bool(percent) else ""
            category = row.cells.get("category") or kept or usual_category(percent)
            rate = TaxRate(tax_code=code, valid_from=valid_from, rate=percent, category=category)
            if verdict := self._verdict(rate):
                self.faults.add(row.number, "category", verdict)
            elif old and (old.rate, old.category) == (percent, category):
                self.summary.counts[UPDATED if edited else UNCHANGED] += 1
            else:
                self.summary.counts[UPDATED if old else CREATED] += 1
                rates.append(rate)
        return rates

    def _verdict(self, rate: TaxRate) -> str:
        """What the model's constraints have against this category with such a rate. Asking takes queries."""
        case = (bool(rate.rate), rate.category)
        if case not in self._verdicts:
            try:
                rate.validate_constraints(exclude={"tax_code"})
                self._verdicts[case] = ""
            except ValidationError as error:
                self._verdicts[case] = error.messages[0]
        return self._verdicts[case]
