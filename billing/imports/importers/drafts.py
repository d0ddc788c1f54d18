"""Saving the draft contracts that a file describes."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Max, Min

from billing.calc.errors import RuleError
from billing.calc.lines import Line
from billing.contracts.figures import FIGURE_COLUMNS, figures_of
from billing.contracts.lines import insert_lines, update_lines
from billing.contracts.loading import LoadedContract
from billing.contracts.usage import check_usage
from billing.db.sql import copy_rows, new_ids, update_rows
from billing.imports.faults import Faults
from billing.imports.importers.base import Row
from billing.models import Contract, ContractLine, Usage

_FIELDS = {"company": "company_id", "account": "account_id", "currency": "currency", "do_not_renew": "do_not_renew"}
_COLUMNS = f"{' '.join(_FIELDS.values())} import_digest {FIGURE_COLUMNS}"


@dataclass(slots=True, kw_only=True)
class DraftContract:
    id: int = 0
    reference: str
    company_id: int
    account_id: int
    currency: str
    do_not_renew: bool
    digest: UUID
    lines: list[Line]  # those that exist already have their ids
    rows: dict[int, Row]  # by line number

    def differences(self, contract: LoadedContract) -> list[str]:
        """The columns in which it differs, its lines aside."""
        return [name for name, field in _FIELDS.items() if getattr(self, field) != getattr(contract, field)]

    def differs_from(self, contract: LoadedContract) -> bool:
        return self.lines != contract.lines or bool(self.differences(contract))

    def values(self) -> tuple[object, ...]:
        return self.company_id, self.account_id, self.currency, self.do_not_renew, self.digest, *figures_of(self.lines)


def insert_drafts(drafts: list[DraftContract]) -> None:
    for draft, contract_id in zip(drafts, new_ids(Contract, len(drafts)), strict=True):
        draft.id = contract_id
    copy_rows(Contract, f"id reference {_COLUMNS}", [(draft.id, draft.reference, *draft.values()) for draft in drafts])
    insert_lines([(draft.id, line) for draft in drafts for line in draft.lines])


def check_usage_is_kept(
    updates: list[tuple[DraftContract, LoadedContract]], faults: Faults
) -> list[tuple[DraftContract, LoadedContract]]:
    """The updates under which all the usage recorded so far would still be billed. The others are faults."""
    metered = [line.id for _, contract in updates for line in contract.lines if line.metered]
    spans = Usage.objects.filter(line__in=metered).values_list("line").annotate(Min("date"), Max("date"))
    used = {line_id: days for line_id, *days in spans}
    sound = []
    for draft, contract in updates:
        lines = {line.number: line for line in draft.lines}
        try:
            for stored in contract.lines:
                for day in used.get(stored.id, ()):
                    if stored.number not in lines:
                        raise RuleError(f"The file leaves out line {stored.number}.")
                    check_usage(lines[stored.number], day)
            sound.append((draft, contract))
        except RuleError as error:
            row = draft.rows.get(stored.number) or next(iter(draft.rows.values()))
            faults.add(row.number, "", f"{contract.reference} has usage on {day} that would never be billed. {error}")
    return sound


def update_drafts(updates: list[tuple[DraftContract, LoadedContract]]) -> list[str]:
    """Lines keep their identity, by number. Returns the names of those that were removed."""
    added, edited = [], []
    removed: dict[int, str] = {}
    for draft, contract in updates:
        stored = {line.number: line for line in contract.lines}
        added += [(contract.id, line) for line in draft.lines if not line.id]
        edited += [line for line in draft.lines if line.id and line != stored[line.number]]
        removed |= {line.id: f"{contract.reference} line {n}" for n, line in stored.items() if n not in draft.rows}
    update_rows(Contract, _COLUMNS, [(contract.id, *draft.values()) for draft, contract in updates])
    ContractLine.objects.filter(id__in=removed).delete()
    update_lines(edited)
    insert_lines(added)
    return list(removed.values())
