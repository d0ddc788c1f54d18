"""Contracts: one row a line. They arrive as drafts, and only drafts can be imported over."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import UUID

from billing.calc.lines import Line, Price, Timing, opening_versions
from billing.calc.money import ONE, ZERO, currency_places
from billing.calc.renewal import renewal_date
from billing.changes.renewal_terms import GivenTerms, set_renewal_terms
from billing.contracts.drafts import save_drafts
from billing.contracts.lines import line_values
from billing.contracts.loading import load_contracts
from billing.db.contracts import RENEWAL_TERMS, DraftContract, LoadedContract
from billing.db.sql import by_reference
from billing.imports.faults import BadCell
from billing.imports.importers.already_due import AlreadyDue
from billing.imports.importers.base import Importer, Record, Row, values_in
from billing.imports.importers.catalogue import Catalogue
from billing.imports.importers.next_bill import take_over
from billing.imports.importers.obstacles import ObstaclesAhead
from billing.imports.reading import columns, words
from billing.imports.reading.columns import Choice, Column, Date, Days, Number, Percent, Reference
from billing.imports.reading.dates import as_written
from billing.models import Account, Company, Contract, ContractLine, Event, Pricing, Product, TaxRate
from billing.results import Effect, OperationResult

_OF_RENEWAL = ("do_not_renew", *RENEWAL_TERMS)
_OF_A_CONTRACT = ("account", "currency", "company", "purchase_order", *_OF_RENEWAL)
# A file that has the one column has said all there is to say of the others.
_SPEAKS_FOR = {
    "unit_price": ["pricing"],
    "pricing": ["unit_price"],
    "tax_code": ["tax_rate"],
    "tax_rate": ["tax_code"],
    "next_bill_date": ["billed_to", "billing_anchor"],
}


class _Wanted(NamedTuple):
    draft: DraftContract
    rows: dict[int, Row]  # by line number
    stored: LoadedContract | None


class Contracts(Importer):
    name, noun, key = "contracts", "Contracts", "contract"
    tables, locks = [Contract, ContractLine, Event, Account, Product], Contract
    judged_whole = False
    # For rows that a program sends: each has only the columns that it means, also where they are empty or a repeat.
    is_exact = False
    # Stored digests rest on the order of these columns, and on what their empty cells give.
    columns = [
        Reference("contract", Contract.reference, required=True),
        Reference("account", Account.reference, required=True),
        Column("currency", Contract.currency, words.code, required=True),
        Reference("company", Company.reference),
        Number("line", ContractLine.number),
        Reference("product", Product.reference, required=True),
        Column("description", ContractLine.description, str),
        Date("start_date", ContractLine.start_date, required=True),
        Date("end_date", ContractLine.end_date),
        Choice("billing_type", ContractLine.billing_type),
        Number("quantity", ContractLine.quantity, default=ONE),
        columns.Price("unit_price", ContractLine.unit_price),
        Reference("pricing", Pricing.reference),
        Percent("discount_percent", ContractLine.discount_percent, default=ZERO),
        Date("discount_until", ContractLine.discount_until),
        Column("billing_term", ContractLine.billing_term, words.term),
        Column("charge_term", ContractLine.charge_term, words.term),
        Date("billing_anchor", ContractLine.billing_anchor),
        Date("first_bill_date", ContractLine.first_bill_date),
        Choice("timing", ContractLine.timing),
        Choice("proration", ContractLine.proration),
        Column("tax_code", ContractLine.tax_codes, words.tax_codes, default=()),
        Percent("tax_rate", TaxRate.rate),
        Date("billed_to", ContractLine.billed_elsewhere_through),
        Column("do_not_renew", Contract.do_not_renew, words.yes_or_no, default=None),
        Reference("purchase_order", Contract.purchase_order),
        Column("auto_renew", Contract.auto_renew, words.yes_or_no, default=None),
        Column("renewal_term", Contract.renewal_term, words.term, default=""),
        Percent("renewal_percent", Contract.renewal_percent),
        Days("notice_days", Contract.notice_days),
        Column("renew", ContractLine.renew, words.yes_or_no),
        Date("next_bill_date", ContractLine.billed_elsewhere_through),
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.catalogue = Catalogue(self.summary, self.actor)
        self.drafts_written = False
        self.last_written: list[_Wanted] = []
        self.already_due, self.obstacles = AlreadyDue(self.today), ObstaclesAhead(self.today)
        self.implied = self._implied_by(self.given)

    def _implied_by(self, given: Iterable[str]) -> dict[str, Any]:
        return {name: self.defaults[name] for column in given for name in _SPEAKS_FOR.get(column, ())}

    def take(self, records: list[Record]) -> None:
        wanted = self._read(records)
        result = save_drafts([each.draft for each in wanted], today=self.today, actor=self.actor)
        self.last_written = [wanted[saved.position] for saved in result.done if saved.effect != Effect.UNCHANGED]
        # All that a file can change of an active contract is how it renews.
        renewing = {at: terms for at, _, _ in result.done if (terms := _new_terms(wanted[at]))}
        others = [saved for saved in result.done if saved.position not in renewing]
        self.report(OperationResult(others, result.refused), [each.rows for each in wanted])
        result = set_renewal_terms(list(renewing.values()), day=self.today, actor=self.actor)
        self.report(result, [wanted[position].rows for position in renewing])

    def finish(self) -> None:
        if self.drafts_written:
            self.summary.notes += self.already_due.notes() + self.obstacles.notes()

    def column_of(self, field: str, row: Row | None = None) -> str:
        name, cells = super().column_of(field), row.cells if row else {}
        standing_in = {"tax_code": "tax_rate", "billed_to": "next_bill_date", "billing_anchor": "next_bill_date"}
        return standing_in[name] if not cells.get(name) and cells.get(standing_in.get(name, "")) is not None else name

    def _read(self, records: list[Record]) -> list[_Wanted]:
        """The contracts as the file would have them, less those that are in force and were made from these rows."""
        known = by_reference(Contract, values_in(records, "contract"), "id", "status", "import_digest")
        fresh = []
        for record in records:
            key, status, digest = known.get(record[0].cells["contract"], (0, Contract.Status.DRAFT, None))
            # Whatever differs in such a contract now was changed on purpose since.
            if status == Contract.Status.DRAFT or self.is_exact or not self._has_digest(record, digest):
                fresh.append((record, key))
        self.summary.counts[Effect.UNCHANGED] += len(records) - len(fresh)
        stored = load_contracts(key for _, key in fresh if key)
        self.catalogue.load([record for record, _ in fresh])
        wanted = []
        for record, key in fresh:
            rows, old = self._rows_by_number(record), stored.get(key)
            try:
                wanted.append(_Wanted(self._draft(record, rows, old), rows, old))
            except BadCell as error:
                self.refuse(record[0], error)
        return wanted

    def _has_digest(self, record: Record, digest: UUID | None) -> bool:
        """Release 0.1 took a timestamp for the day that it has in its own zone."""
        values = _values(record)
        return digest == self._digest(values) or digest == self._digest(map(as_written, values))

    def _digest(self, values: Iterable[object]) -> UUID:
        text = "\t".join([*self.given, *map(str, values)])
        return UUID(bytes=blake2b(text.encode(), digest_size=16).digest())

    def _rows_by_number(self, record: Record) -> dict[int, Row]:
        rows: dict[int, Row] = {}
        for row in record:
            number = row.cells.get("line") or row.position
            if (first := rows.setdefault(number, row)) is not row:
                self.faults.add(row.number, "line", f"Row {first.number} is already line {number} of this contract.")
        return rows

    def _draft(self, record: Record, rows: dict[int, Row], stored: LoadedContract | None) -> DraftContract:
        given = self.agreed(record, *_OF_A_CONTRACT)
        # An empty cell takes back no notice, and no agreement to renew.
        if stored and not stored.is_draft and not self.is_exact:
            given = {name: value for name, value in given.items() if name not in _OF_RENEWAL or value not in (None, "")}
        kept = {name: getattr(stored, name) for name in ("purchase_order", *_OF_RENEWAL)} if stored else {}
        whole = self.defaults | kept | given
        lines = []
        for number, row in rows.items():
            try:
                lines.append(self._line(row, number, stored.line(number) if stored else None, whole["currency"]))
            except BadCell as error:
                self.refuse(row, error)
        company = whole["company"]
        return DraftContract(
            id=stored.id if stored else 0,
            reference=record[0].cells["contract"],
            company_id=stored.company_id if stored and not company else self.catalogue.company_id(company),
            account_id=self.catalogue.accounts[whole["account"]][0],
            currency=whole["currency"],
            purchase_order=whole["purchase_order"],
            do_not_renew=bool(whole["do_not_renew"]),
            **{name: whole[name] for name in RENEWAL_TERMS},
            lines=lines,
            import_digest=self._digest(_values(record)),
        )

    def _line(self, row: Row, number: int, stored: Line | None, currency: str) -> Line:
        """Where the row is about a line that exists, the columns that the file lacks keep their values."""
        cells = self.defaults | row.cells
        if stored and stored.product == cells["product"]:
            kept = {self.column_of(field): value for field, value in line_values(stored).items()}
            filled = (name for name, value in row.cells.items() if value not in (None, "", ()))
            cells = self.defaults | kept | (self._implied_by(filled) if self.is_exact else self.implied) | row.cells
        if not cells["pricing"]:
            structure = None
        elif stored and "pricing" not in row.cells:
            structure = stored.versions[0].price.structure
        else:
            structure = self.catalogue.structures[cells["pricing"]]
        product_id, product_name = self.catalogue.products[cells["product"]]
        price = Price(cells["quantity"], cells["unit_price"], structure, cells["discount_percent"])
        line = Line(
            id=0,
            contract_id=0,
            number=number,
            product_id=product_id,
            product=cells["product"],
            product_name=product_name,
            own_description=cells["description"],
            billing_type=cells["billing_type"],
            start=cells["start_date"],
            end=cells["end_date"],
            billing_term=cells["billing_term"],
            charge_term=cells["charge_term"],
            anchor=cells["billing_anchor"],
            first_bill_date=cells["first_bill_date"],
            timing=cells["timing"],
            proration=cells["proration"],
            billed_elsewhere_through=cells["billed_to"],
            held=False,
            tax_codes=self.catalogue.tax_codes(cells["tax_code"], cells["tax_rate"]),
            renew=cells["renew"],
            discount_until=cells["discount_until"],
            places=currency_places(currency),
            versions=opening_versions(cells["start_date"], price, cells["discount_until"]),
        )
        if cells["next_bill_date"]:
            take_over(line, cells["next_bill_date"])
        return line

    def look_back(self) -> None:
        """What the user should know of the drafts before activating."""
        self.drafts_written |= bool(self.last_written)
        remark = self.summary.remark
        for draft, rows, stored in self.last_written:
            self.already_due.add(draft.lines, draft.currency)
            if not draft.do_not_renew and renewal_date(draft.lines):
                if not draft.auto_renew:
                    remark("Contracts that end without renewing by themselves", [draft.reference])
                elif all(line.end and line.end < self.today for line in draft.lines):
                    remark("Contracts that have ended, and so no longer renew by themselves", [draft.reference])
            if stored:
                removed = (line for line in stored.lines if line.number not in rows)
                remark("Lines removed from drafts, as the file no longer has them", _named(draft, removed))
            if "next_bill_date" in self.given:
                dated = (line for line in draft.lines if rows[line.number].cells.get("next_bill_date"))
                late = (line for line in dated if line.metered or line.timing != Timing.ADVANCE)
                remark("Lines billed in arrears, whose next_bill_date starts the period to bill", _named(draft, late))
        self.obstacles.add([each.draft for each in self.last_written])  # Last, since its queries wait for the checks.


def _values(record: Record) -> list[object]:
    return [value for row in record for value in row.cells.values()]


def _named(contract: DraftContract, lines: Iterable[Line]) -> list[str]:
    return [f"{contract.reference} line {line.number}" for line in lines]


def _new_terms(wanted: _Wanted) -> GivenTerms | None:
    """What the file changes of how an active contract renews, if anything."""
    draft, _, stored = wanted
    if not stored or stored.is_draft:
        return None
    values = {name: getattr(draft, name) for name in _OF_RENEWAL if getattr(draft, name) != getattr(stored, name)}
    had = {line.number: line.renew for line in stored.lines}
    renew = {line.number: line.renew for line in draft.lines if line.renew not in (None, had[line.number])}
    return GivenTerms(stored.id, values, renew) if values or renew else None
