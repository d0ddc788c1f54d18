"""Writes statements as a bank would."""

import io
from decimal import Decimal
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

OURS = "DE89370400440532013000"
_NAMES = {
    "053": ("BkToCstmrStmt", "Stmt"),
    "052": ("BkToCstmrAcctRpt", "Rpt"),
    "054": ("BkToCstmrDbtCdtNtfctn", "Ntfctn"),
}


def _amount(amount):
    mark = "DBIT" if Decimal(amount) < 0 else "CRDT"
    return f'<Amt Ccy="EUR">{abs(Decimal(amount)):.2f}</Amt><CdtDbtInd>{mark}</CdtDbtInd>'


def detail(text="", amount=None, *, end_to_end="NOTPROVIDED", payer="", iban="", more=""):
    account = f"<DbtrAcct><Id><IBAN>{iban}</IBAN></Id></DbtrAcct>" if iban else ""
    parties = f"<RltdPties><Dbtr><Pty><Nm>{escape(payer)}</Nm></Pty></Dbtr>{account}</RltdPties>" if payer else ""
    lines = "".join(f"<Ustrd>{escape(line)}</Ustrd>" for line in text.splitlines())
    amount = "" if amount is None else _amount(amount)
    references = f"<Refs><EndToEndId>{end_to_end}</EndToEndId></Refs>"
    return f"<TxDtls>{references}{amount}{parties}<RmtInf>{lines}</RmtInf>{more}</TxDtls>"


def entry(amount, *details, on="2026-01-12", reference="", status="BOOK", reversal=False, batch=""):
    details = "".join(each if each.startswith("<") else detail(each) for each in details)
    return (
        f"<Ntry>{_amount(amount)}<RvslInd>{str(reversal).lower()}</RvslInd><Sts><Cd>{status}</Cd></Sts>"
        f"<BookgDt><Dt>{on}</Dt></BookgDt><ValDt><Dt>2026-06-30</Dt></ValDt><AcctSvcrRef>{reference}</AcctSvcrRef>"
        f"<BkTxCd/><NtryDtls>{batch and f'<Btch><PmtInfId>{batch}</PmtInfId></Btch>'}{details}</NtryDtls></Ntry>"
    )


def camt(*entries, kind="053", name="S1", balances=(), on="2026-01-12", iban=OURS, page=1):
    message, statement = _NAMES[kind]
    stated = "".join(
        f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{_amount(amount)}<Dt><Dt>{on}</Dt></Dt></Bal>"
        for code, amount in zip(("OPBD", "CLBD"), balances, strict=False)
    )
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.{kind}.001.08">'
        f"<{message}><GrpHdr><MsgId>M</MsgId><MsgPgntn><PgNb>{page}</PgNb></MsgPgntn></GrpHdr><{statement}><Id>{name}</Id>"
        f"<Acct><Id><IBAN>{iban}</IBAN></Id></Acct>{stated}\n{chr(10).join(entries)}</{statement}></{message}></Document>"
    ).encode()


def zipped(files):
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
