"""The kinds of file that can be exported."""

from billing.files.exports.base import Export
from billing.files.exports.books import BOOKS
from billing.files.exports.importable import IMPORTABLE

EXPORTS: dict[str, Export] = {export.name: export for export in (*BOOKS, *IMPORTABLE)}
