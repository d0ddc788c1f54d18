"""Contracts: one row a line. They arrive as drafts, and only drafts can be imported over."""

from hashlib import blake2b
from typing import Any
from uuid import UUID

from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.calc.money import ONE, ZERO
from billing.contracts.loading import LoadedContract, load_contracts
from billing.history.trail import record as record_events
from billing.imports.faults import BadCell
from billing.imports.importers.already_due import AlreadyDue
from billing.imports.importers.base import Importer, Record, Row, by_reference, values_in
from billing.imports.importers.contract_lines import Catalogue, cells_of, line_from
from billing.imports.importers.drafts import DraftContract, check_usage_is_kept, insert_drafts, update_drafts
from billing.imports.reading import words
from billing.imports.reading.columns import Choice, Column, Date, Number, Percent, Price, Reference
from billing.imports.summary import CREATED, UNCHANGED, UPDATED
from billing.models import Account, Company, Contract, ContractEvent, ContractLine, Pricing, Product, TaxRate

# A file that has one column of such a pair speaks for both.
_PAIRS = (("unit_price", "pricing"), ("tax_code", "tax_rate"))


class Contracts(Importer):
    name, noun, key = "contracts", "Contracts", "contract"
    tables, locks = [Contract, ContractLine, ContractEvent, Account, Product], Contract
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
    ]

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.catalogue = Catalogue(self.summary)
        self.already_due = AlreadyDue(self.today)
        self.implied = {name: self.defaults[name] for pair in _PAIRS if {*pair} & {*self.given} for name in pair}

    def take(self, records: list[Record]) -> None:
        known = by_reference(Contract, values_in(records, "contract"), "id status import_digest")
        wanted = []
        for record in records:
            digest = self._digest(record)
            contract_id, status, imported = known.get(record[0].cells["contract"], (None, "draft", None))
            # These very rows made the contract. Whatever differs now was changed on purpose since.
            if status == Contract.Status.DRAFT or imported != digest:
                wanted.append((record, contract_id, digest))
        contracts = load_contracts(contract_id for _, contract_id, _ in wanted if contract_id)
        self.catalogue.load([record for record, _, _ in wanted])
        created, updated = [], []
        for record, contract_id, digest in wanted:
            contract = contracts.get(contract_id)
            if not (draft := self._draft(record, contract, digest)):
                continue
            if not contract:
                created.append(draft)
            elif contract.status != Contract.Status.DRAFT:
                self._refuse_alterations(draft, contract)
            elif draft.differs_from(contract):
                updated.append((draft, contract))
        updated = check_usage_is_kept(updated, self.faults)
        insert_drafts(created)
        self.summary.remark("Lines removed from drafts, as the file no longer has them", update_drafts(updated))
        events = [(draft.id, "Imported") for draft in created] + [
            (contract.id, "Updated by import") for _, contract in updated
        ]
        record_events(self.actor, events)
        for draft in (*created, *(draft for draft, _ in updated)):
            self.already_due.add(draft.lines, draft.currency)
        unchanged = len(records) - len(created) - len(updated)
        self.summary.counts.update({CREATED: len(created), UPDATED: len(updated), UNCHANGED: unchanged})

    def finish(self) -> None:
        if self.summary.written:
            self.summary.notes += self.already_due.notes()

    def _digest(self, record: Record) -> UUID:
        text = "\t".join([*self.given, *(str(value) for row in record for value in row.cells.values())])
        return UUID(bytes=blake2b(text.encode(), digest_size=16).digest())

    def _draft(self, record: Record, contract: LoadedContract | None, digest: UUID) -> DraftContract | None:
        """The contract as the file would have it, or None if that has faults."""
        faults_before = len(self.faults)
        whole = self.agreed(record, "account", "currency", "company", "do_not_renew")
        stored = {line.number: line for line in contract.lines} if contract else {}
        rows: dict[int, Row] = {}
        lines = []
        for row in record:
            number = row.cells.get("line") or row.position
            try:
                if (first := rows.setdefault(number, row)) is not row:
                    raise BadCell(f"Row {first.number} is already line {number} of this contract.", "line")
                lines.append(self._line(row, number, stored.get(number), whole["currency"]))
            except (BadCell, RuleError) as error:
                self.refuse(row, error)
        try:
            company = whole.get("company")
            company_id = contract.company_id if contract and not company else self.catalogue.company_id(company)
        except BadCell as error:
            self.refuse(record[0], error)
        if len(self.faults) > faults_before:
            return None
        lines.sort(key=lambda line: line.number)
        return DraftContract(
            reference=record[0].cells["contract"],
            company_id=company_id,
            account_id=self.catalogue.accounts[whole["account"]][0],
            currency=whole["currency"],
            do_not_renew=bool(whole.get("do_not_renew", contract and contract.do_not_renew)),
            digest=digest,
            lines=lines,
            rows=rows,
        )

    def _line(self, row: Row, number: int, stored: Line | None, currency: str) -> Line:
        """Where the row is about a line that exists, the columns that the file lacks keep their values."""
        if stored and stored.product == row.cells["product"]:
            cells = self.defaults | cells_of(stored) | self.implied | row.cells
        else:
            cells = self.defaults | row.cells
        line = line_from(cells, number, currency, self.catalogue)
        self.already_due.check(line)
        if stored:
            line.id, line.held = stored.id, stored.held
        return line

    def _refuse_alterations(self, draft: DraftContract, contract: LoadedContract) -> None:
        """Lines that the file leaves out are no alteration: a change request may have added them."""
        advice = f"{contract.reference} is {contract.status}, and changes only through a change request."
        first_row = min(row.number for row in draft.rows.values())
        for name in draft.differences(contract):
            self.faults.add(first_row, name, f"This would alter the contract. {advice}")
        stored = {line.number: cells_of(line) for line in contract.lines}
        for line in draft.lines:
            row = draft.rows[line.number]
            if line.number not in stored:
                self.faults.add(row.number, "line", f"This would add line {line.number}. {advice}")
            elif altered := [name for name, value in cells_of(line).items() if value != stored[line.number][name]]:
                name = "tax_rate" if altered[0] == "tax_code" and row.cells.get("tax_rate") is not None else altered[0]
                self.faults.add(row.number, name, f"This would alter line {line.number}. {advice}")
