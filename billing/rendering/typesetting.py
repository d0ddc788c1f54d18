"""typst, with its fonts and templates loaded once a process."""

import json
import os
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from django.conf import settings

from billing.rendering.errors import CannotRender

if TYPE_CHECKING:
    import typst

# Wraps every template, so that a user's own need know nothing of attachments.
WITH_ATTACHMENTS = b"""
#include sys.inputs.template
#for (name, about) in json(bytes(sys.inputs.attachments)) { pdf.attach(name, bytes(sys.inputs.at(name)), ..about) }
"""
TRIAL = b"""
#set document(date: datetime(year: 2000, month: 1, day: 1))
#sys.inputs.text
"""
# typst keeps each layout, at some 100 KB a line, until it has made this many more.
LAYOUTS_KEPT = 11
LONG_DOCUMENT = 20_000  # characters, or about 100 lines
LARGE_FILE = 2**20
CHARACTERS_NAMED = 5

_one_at_a_time = threading.Lock()


class Attachment(NamedTuple):
    name: str
    text: str
    media_type: str
    relationship: str  # to the printed pages, as PDF/A-3 names it: "alternative", "data", "source" or "supplement"
    description: str


def typeset(template: str, inputs: dict[str, str], attachments: Sequence[Attachment] = ()) -> bytes:
    """A PDF/A-3. Inputs reach the template as strings, never as markup."""
    import typst

    path = next(folder / template for folder in settings.TEMPLATE_FOLDERS if (folder / template).is_file())
    about = {
        file.name: {"mime-type": file.media_type, "relationship": file.relationship, "description": file.description}
        for file in attachments
    }
    files = {file.name: file.text for file in attachments} | {"template": path.name, "attachments": json.dumps(about)}
    try:
        return _compile(WITH_ATTACHMENTS, inputs | files, root=path.parent)
    except typst.TypstError as error:
        if not (lacking := without_font("".join(inputs.values()))):
            raise CannotRender(f"{path}: {error.message}") from error
        _compiler.cache_clear()  # so that a font added now is found without a restart
        named = ", ".join(f"U+{ord(character):04X}" for character in lacking[:CHARACTERS_NAMED])
        raise CannotRender(f"A font is missing for {named}. Install Noto, or put a font in {_own_fonts()}.") from error
    finally:
        if len(inputs.get("document", "")) > LONG_DOCUMENT or any(len(file.text) > LARGE_FILE for file in attachments):
            _forget_layouts()


def without_font(text: str) -> list[str]:
    """The characters that cannot be printed. Under PDF/A each is an error, where a plain PDF would have a box."""
    unusual = sorted(character for character in set(text) if not character.isascii())
    if not unusual or _prints(" ".join(unusual)):
        return []
    return [character for character in unusual if not _prints(character)]


@lru_cache(maxsize=16)
def as_input(image: bytes) -> str:
    """An image as a JSON list of its bytes, since inputs can only be text."""
    return f"[{','.join(map(str, image))}]"


def _prints(text: str) -> bool:
    import typst

    try:
        _compile(TRIAL, {"text": text})
    except typst.TypstError:
        return False
    return True


def _forget_layouts() -> None:
    for _ in range(LAYOUTS_KEPT):
        _prints("")


def _compile(source: bytes, inputs: dict[str, str], *, root: Path | None = None) -> bytes:
    if _first_user() != os.getpid():
        raise RuntimeError("typst would hang: this process was forked from one that had already used it.")
    with _one_at_a_time:
        output = _compiler().compile(source, root=root, sys_inputs=inputs, pdf_standards=["a-3b"], pdf_tags=False)
    assert isinstance(output, bytes)
    return output


@cache
def _first_user() -> int:
    return os.getpid()


def _own_fonts() -> Path:
    return settings.TALLYRUN_HOME / "fonts"


@cache
def _compiler() -> "typst.Compiler":
    """With the user's fonts, the system's, and last those built into typst, which cover Latin, Greek and Cyrillic."""
    import typst

    return typst.Compiler(font_paths=[str(_own_fonts())])
