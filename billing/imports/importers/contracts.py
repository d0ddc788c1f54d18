"""Contracts: one row a line. They arrive as drafts, and only drafts can be imported over."""

from hashlib import blake2b
from typing import Any
from uuid import UUID

from billing.calc import lines as rules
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
from billing.imports.importers.obstacles import ObstaclesAhead
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Date, Days, Number, Percent, Price, Reference
from billing.models import Account, Company, Contract, ContractLine, Event, Pricing, Product, TaxRate
from billing.results import Effect

_OF_RENEWAL = ("do_not_renew", *RENEWAL_TERMS)
# A file that has one column of such a pair speaks for both.
_PAIRS = (("unit_price", "pricing"), ("tax_code", "tax_rate"))


class Contracts(Importer):
    name, noun, key = "contracts", "Contracts", "contract"
    tables, locks = [Contract, ContractLine, Event, Account, Product], Contract
    judged_whole = False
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
        Price("unit_price", ContractLine.unit_price),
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
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.catalogue = Catalogue(self.summary, self.actor)
        self.drafts_written = False
        self.already_due, self.obstacles = AlreadyDue(self.today), ObstaclesAhead(self.today)
        self.implied = {name: self.defaults[name] for pair in _PAIRS if {*pair} & {*self.given} for name in pair}

    def take(self, records: list[Record]) -> None:
        known = by_reference(Contract, values_in(records, "contract"), "id", "status", "import_digest")
        wanted = []
        for record in records:
            digest = self._digest(record)
            contract_id, status, imported = known.get(record[0].cells["contract"], (0, "draft", None))
            # These very rows made the contract. Whatever differs now was changed on purpose since.
            if status == Contract.Status.DRAFT or imported != digest:
                wanted.append((record, contract_id, digest))
        self.summary.counts[Effect.UNCHANGED] += len(records) - len(wanted)
        stored = load_contracts(contract_id for _, contract_id, _ in wanted if contract_id)
        self.catalogue.load([record for record, _, _ in wanted])
        drafts, rows = [], []
        for record, contract_id, digest in wanted:
            by_number = self._rows_by_number(record)
            if draft := self._draft(record, by_number, stored.get(contract_id)):
                draft.import_digest = digest
                drafts.append(draft)
                rows.append(by_number)
        result = save_drafts(drafts, today=self.today, actor=self.actor)
        active = [saved.position for saved in result.done if saved.id in stored and not stored[saved.id].is_draft]
        terms = {position: _terms_of(drafts[position], stored[drafts[position].id]) for position in active}
        terms = {position: given for position, given in terms.items() if given.values or given.renew}
        result.done = [saved for saved in result.done if saved.position not in terms]
        self.report(result, rows)
        self.obstacles.add([drafts[position] for position, _, effect in result.done if effect != Effect.UNCHANGED])
        renewing = set_renewal_terms(list(terms.values()), day=self.today, actor=self.actor)
        self.report(renewing, [rows[position] for position in terms])
        for position, key, effect in result.done:
            if effect != Effect.UNCHANGED:
                draft, had = drafts[position], stored[key].lines if key in stored else ()
                self.already_due.add(draft.lines, draft.currency)
                if renewal_date(draft.lines) and not draft.auto_renew and not draft.do_not_renew:
                    self.summary.remark("Contracts that end without renewing by themselves", [draft.reference])
                self.drafts_written = True
                removed = (f"{draft.reference} line {line.number}" for line in had if line.number not in rows[position])
                self.summary.remark("Lines removed from drafts, as the file no longer has them", removed)

    def column_of(self, field: str, row: Row) -> str:
        by_rate = field == "tax_codes" and row.cells.get("tax_rate") is not None
        return "tax_rate" if by_rate else super().column_of(field, row)

    def finish(self) -> None:
        if self.drafts_written:
            self.summary.notes += self.already_due.notes() + self.obstacles.notes()

    def _digest(self, record: Record) -> UUID:
        text = "\t".join([*self.given, *(str(value) for row in record for value in row.cells.values())])
        return UUID(bytes=blake2b(text.encode(), digest_size=16).digest())

    def _rows_by_number(self, record: Record) -> dict[int, Row]:
        rows: dict[int, Row] = {}
        for row in record:
            number = row.cells.get("line") or row.position
            if (first := rows.setdefault(number, row)) is not row:
                self.faults.add(row.number, "line", f"Row {first.number} is already line {number} of this contract.")
        return rows

    def _draft(self, record: Record, rows: dict[int, Row], stored: LoadedContract | None) -> DraftContract | None:
        """The contract as the file would have it, or None if that cannot be told."""
        whole, lines = (
            self.agreed(record, "account", "currency", "company", "do_not_renew", "purchase_order", *RENEWAL_TERMS),
            [],
        )
        if stored and not stored.is_draft:  # An empty cell takes back no notice, and no agreement to renew.
            whole = {name: value for name, value in whole.items() if name not in _OF_RENEWAL or value not in (None, "")}
        for number, row in rows.items():
            try:
                lines.append(self._line(row, number, stored.line(number) if stored else None, whole["currency"]))
            except BadCell as error:
                self.refuse(row, error)
        try:
            company = whole.get("company")
            return DraftContract(
                reference=record[0].cells["contract"],
                company_id=stored.company_id if stored and not company else self.catalogue.company_id(company),
                account_id=self.catalogue.accounts[whole["account"]][0],
                currency=whole["currency"],
                do_not_renew=bool(whole.get("do_not_renew", stored and stored.do_not_renew)),
                purchase_order=whole.get("purchase_order", stored.purchase_order if stored else ""),
                **{name: whole.get(name, getattr(stored, name, self.defaults[name])) for name in RENEWAL_TERMS},
                id=stored.id if stored else 0,
                lines=lines,
            )
        except BadCell as error:
            self.refuse(record[0], error)
            return None

    def _line(self, row: Row, number: int, stored: rules.Line | None, currency: str) -> rules.Line:
        """Where the row is about a line that exists, the columns that the file lacks keep their values."""
        cells, structure = self.defaults | row.cells, None
        if stored and stored.product == cells["product"]:
            kept = {self.column_of(field, row): value for field, value in line_values(stored).items()}
            cells, structure = self.defaults | kept | self.implied | row.cells, stored.versions[0].price.structure
        if "pricing" in self.implied:
            structure = self.catalogue.structures[cells["pricing"]] if cells["pricing"] else None
        product_id, product_name = self.catalogue.products[cells["product"]]
        price = rules.Price(cells["quantity"], cells["unit_price"], structure, cells["discount_percent"])
        return rules.Line(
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
            versions=rules.opening_versions(cells["start_date"], price, cells["discount_until"]),
        )


def _terms_of(draft: DraftContract, stored: LoadedContract) -> GivenTerms:
    """What a file would change of how an active contract renews."""
    values = {name: getattr(draft, name) for name in _OF_RENEWAL if getattr(draft, name) != getattr(stored, name)}
    had = {line.number: line.renew for line in stored.lines}
    return GivenTerms(
        stored.id,
        values,
        {line.number: line.renew for line in draft.lines if line.renew not in (None, had[line.number])},
    )
