"""The files that a document can become, one at a time or many in a zip."""

import re
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from django.db.models import QuerySet

from background.keys import batched
from billing.models import Document
from billing.rendering.content import Content, load_contents
from billing.rendering.einvoice import render_xml
from billing.rendering.errors import CannotRender
from billing.rendering.factur_x import render_factur_x
from billing.rendering.pdf import render_pdf

DOCUMENTS_PER_QUERY = 100
PROBLEMS_FILE = "left-out.txt"


class Format(NamedTuple):
    render: Callable[[Content], bytes]
    extension: str
    media_type: str

    def file_name(self, content: Content) -> str:
        stem = re.sub(r"[^\w-]+", "-", content.number or content.title.lower()).strip("-")
        return f"{stem}.{self.extension}"


PDF = Format(render_pdf, "pdf", "application/pdf")
FACTUR_X = Format(render_factur_x, "pdf", "application/pdf")
XML = Format(render_xml, "xml", "application/xml")
FORMATS = {"pdf": PDF, "factur-x": FACTUR_X, "xml": XML}


class _Pipe(BytesIO):
    """Cannot seek, so that ZipFile never goes back to what has been handed on."""

    def seek(self, *position: int) -> int:
        raise OSError("A pipe cannot seek.")

    def tell(self) -> int:
        raise OSError("A pipe has no position.")

    def drain(self) -> bytes:
        written = self.getvalue()
        super().seek(0)
        self.truncate(0)
        return written


class Archive:
    """The bytes of a zip, made while they are read. A document that cannot be rendered is named in a file within."""

    def __init__(self, documents: QuerySet[Document], file_format: Format) -> None:
        self.documents = documents
        self.format = file_format
        self.names: set[str] = set()
        self.problems: list[str] = []

    def __iter__(self) -> Iterator[bytes]:
        pipe = _Pipe()
        with ZipFile(pipe, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for content in self._contents():
                try:
                    data = self.format.render(content)
                except CannotRender as error:
                    self.problems.append(f"{content.title}: {error}")
                else:
                    archive.writestr(self._free_name(content), data)
                    yield pipe.drain()
            if self.problems:
                archive.writestr(PROBLEMS_FILE, "\n".join(self.problems) + "\n")
        yield pipe.drain()

    def _contents(self) -> Iterator[Content]:
        keys = self.documents.order_by("id").values_list("id", flat=True).iterator()
        for batch in batched(keys, DOCUMENTS_PER_QUERY):
            yield from load_contents(batch)

    def _free_name(self, content: Content) -> str:
        """Two companies can have the same number."""
        name = self.format.file_name(content)
        if name.casefold() in self.names:
            name = name.replace(".", f" ({content.id}).")
        self.names.add(name.casefold())
        return name
