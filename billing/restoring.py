"""What `database restore --replace` takes from the books. In plain SQL, as those may be of an earlier release."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

from django.db import connection, transaction

from background.actors import Actor
from billing.models import ApiToken
from billing.tokens import revoke_token

ISSUED = """
    SELECT company.reference, document.id, series_id, serial, number
    FROM billing_document document JOIN billing_company company ON company.id = company_id WHERE number <> ''
"""
LOST = f"""
    SELECT reference, count(*), (array_agg(number ORDER BY serial))[1], (array_agg(number ORDER BY serial DESC))[1]
    FROM (TABLE issued_before EXCEPT {ISSUED}) lost GROUP BY reference, series_id ORDER BY reference, series_id
"""


@contextmanager
def losses() -> Iterator[list[str]]:
    """Around a restore. Afterwards the list names the numbers and debit files that the backup does not know."""
    lost: list[str] = []
    if "billing_document" not in connection.introspection.table_names():
        yield lost
        return
    fetched, revoked = _fetched_collections(), _revoked_tokens()
    with TemporaryFile() as issued:
        with connection.cursor() as cursor, cursor.copy(f"COPY ({ISSUED}) TO STDOUT") as rows:
            issued.writelines(rows)
        yield lost
        issued.seek(0)
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"CREATE TEMPORARY TABLE issued_before ON COMMIT DROP AS {ISSUED} WITH NO DATA")
            with cursor.copy("COPY issued_before FROM STDIN") as rows:
                while block := issued.read(2**20):
                    rows.write(block)
            cursor.execute(LOST)
            ranges = cursor.fetchall()
    if ranges:
        lost.append("These numbers were issued in the replaced books, and are not in the backup:")
        for company, count, first, last in ranges:
            lost.append(f"  {company}: {first}" + (f" to {last} ({count:,} documents)" if count > 1 else ""))
        lost.append("Before completing anything, start new number series past them, or they will be issued again.")
    if unknown := sorted(fetched - _fetched_collections()):
        lost.append(f"The bank may have these collections, of which the backup knows no file: {', '.join(unknown)}.")
        lost.append("Match the bank's entries for them before collecting again, or customers will be debited twice.")
    if names := _revoke_again(revoked):
        lost.append(f"These API tokens were revoked after the backup, and stay revoked: {', '.join(names)}.")


def _fetched_collections() -> set[str]:
    if "billing_collection" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT reference FROM billing_collection WHERE fetched_at IS NOT NULL")
        return {reference for (reference,) in cursor.fetchall()}


def _revoked_tokens() -> list[str]:
    if "billing_apitoken" not in connection.introspection.table_names():
        return []
    return list(ApiToken.objects.exclude(revoked_at=None).values_list("digest", flat=True))


def _revoke_again(digests: list[str]) -> list[str]:
    """A token is often revoked because it has leaked, and a restore must not let its finder back in."""
    if "billing_apitoken" not in connection.introspection.table_names():
        return []
    revived = list(ApiToken.objects.filter(digest__in=digests, revoked_at=None).only("name").order_by("name"))
    for token in revived:
        revoke_token(token, Actor.of_command())
    return [token.name for token in revived]
