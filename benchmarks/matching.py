"""Imports a bank statement with messy texts and matches it. Reports the share matched and the wrong matches.

python -m benchmarks.matching [--payments N] [--seed N]
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape

from benchmarks.payers import Payers, Transfer
from benchmarks.scratch import Failure, Scratch

IBAN = "DE89370400440532013000"
# What matching itself did. Credit that is used afterwards goes to the oldest invoices by design.
OUTCOMES = """
    SELECT p.bank_references, p.reason, array_agg(DISTINCT a.reference) FILTER (WHERE a.id IS NOT NULL),
           array_agg(invoice.number) FILTER (WHERE invoice.id IS NOT NULL)
    FROM billing_payment p
    LEFT JOIN billing_openitem credit ON credit.payment_id = p.id
    LEFT JOIN billing_account a ON a.id = credit.account_id
    LEFT JOIN billing_allocation ON credit_id = credit.id AND at < COALESCE(
        (SELECT min(created_at) FROM background_run WHERE process = 'use_credit'), 'infinity')
    LEFT JOIN billing_openitem invoice ON invoice.id = debit_id
    GROUP BY p.id
"""


def statement(transfers: Iterable[Transfer]) -> Iterator[str]:
    yield '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt><Stmt><Id>1</Id>'
    yield f"<Acct><Id><IBAN>{IBAN}</IBAN></Id></Acct>"
    for number, each in enumerate(transfers):
        mark, role = ("CRDT", "Dbtr") if each.amount > 0 else ("DBIT", "Cdtr")
        lines = "".join(f"<Ustrd>{escape(line)}</Ustrd>" for line in each.text.splitlines())
        yield (
            f'<Ntry><Amt Ccy="EUR">{abs(each.amount)}</Amt><CdtDbtInd>{mark}</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>'
            f"<BookgDt><Dt>{each.date}</Dt></BookgDt><NtryDtls><TxDtls><Refs><EndToEndId>E{number}</EndToEndId></Refs>"
            f"<RltdPties><{role}><Pty><Nm>{escape(each.payer)}</Nm></Pty></{role}><{role}Acct><Id><IBAN>{each.iban}"
            f"</IBAN></Id></{role}Acct></RltdPties><RmtInf>{lines}</RmtInf></TxDtls></NtryDtls></Ntry>"
        )
    yield "</Stmt></BkToCstmrStmt></Document>"


def open_books(scratch: Scratch, payers: Payers) -> None:
    scratch.load("companies", ["company,name,iban", f"MAIN,Benchmark GmbH,{IBAN}"])
    accounts = (f"{each.reference},{each.name},{each.iban * each.is_iban_known}" for each in payers.customers)
    scratch.load("accounts", ["account,name,iban", *accounts])
    items = (
        f"{invoice.number},{customer.reference},EUR,{invoice.date},{invoice.total}"
        for customer in payers.customers
        for invoice in customer.invoices
    )
    scratch.load("open_items", ["number,account,currency,date,total", *items])


def verdict(transfer: Transfer, reason: str, accounts: list[str] | None, paid: list[str] | None) -> str:
    """A payment that names nothing usable goes to its payer's oldest, which need not be the one meant."""
    if not accounts:
        return "waits"
    if accounts != [transfer.account]:
        return "wrong"
    if set(paid or ()) <= set(transfer.meant):
        return "right"
    return "oldest" if reason == "payer" else "wrong"


def measure(scratch: Scratch, *, payments: int, seed: int) -> dict[str, Counter[str]]:
    payers = Payers(payments, seed)
    transfers = payers.transfers()
    open_books(scratch, payers)
    (file := scratch.home / "statement.xml").write_text("\n".join(statement(transfers)), encoding="utf-8")
    scratch.start_workers(2)
    for command in (("import_data", "statements", file), ("run_process", "match_payments", "--date", "2026-06-30")):
        began = time.perf_counter()
        scratch.run(*command)
        print(f"{command[0]} {command[1]}: {len(transfers):,} payments in {time.perf_counter() - began:.1f} s")
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    for reference, *outcome in scratch.sql(OUTCOMES):
        transfer = transfers[int(reference[1:])]
        verdicts[transfer.habit][found := verdict(transfer, *outcome)] += 1
        if found == "wrong":
            print(f"Wrong: {transfer} went to {outcome}")
    scratch.run("verify")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with Scratch.install() as scratch:
        verdicts = measure(scratch, payments=options.payments, seed=options.seed)
    columns = {"right": "as meant", "oldest": "payer's oldest", "waits": "waits", "wrong": "wrong"}
    print(f"{'':20}" + "".join(f"{title:>16}" for title in columns.values()))
    for habit, counts in sorted(verdicts.items(), key=lambda pair: -pair[1].total()):
        print(f"{habit:20}" + "".join(f"{counts[name]:16,}" for name in columns))
    wrong = sum(counts["wrong"] for counts in verdicts.values())
    customers = sum((counts for habit, counts in verdicts.items() if habit != "not a customer's"), Counter())
    print(f"Matched {1 - customers['waits'] / customers.total():.1%} of customers' payments. Wrong matches: {wrong}.")
    if wrong:
        raise Failure("Some payments went to the wrong invoice.")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
