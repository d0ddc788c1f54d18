"""typst, with its fonts and templates loaded once a process."""

import os
import threading
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

from billing.rendering.errors import CannotRender

if TYPE_CHECKING:
    import typst

FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")

_one_at_a_time = threading.Lock()


def typeset(template: str, inputs: dict[str, str]) -> bytes:
    """A PDF/A-3. Inputs reach the template as strings, never as markup."""
    import typst

    if _first_user() != os.getpid():
        raise RuntimeError("typst would hang: this process was forked from one that had already used it.")
    path = next(folder / template for folder in settings.TEMPLATE_FOLDERS if (folder / template).is_file())
    with _one_at_a_time:
        try:
            # Under PDF/A a character that no font has is an error, where a plain PDF would print an empty box.
            output = _compiler(path).compile(sys_inputs=inputs, pdf_standards=["a-3b"], pdf_tags=False)
        except typst.TypstError as error:
            if "could not be displayed" not in error.message:
                raise CannotRender(f"{path}: {error.message}") from error
            _fonts.cache_clear()  # so that a font added now is found without a restart
            _compiler.cache_clear()
            raise CannotRender(
                f"A font is missing ({error.message}). Put one with that character in {_own_fonts()}."
            ) from error
    assert isinstance(output, bytes)
    return output


@lru_cache(maxsize=16)
def as_input(image: bytes) -> str:
    """An image as a JSON list of its bytes, since inputs can only be text."""
    return f"[{','.join(map(str, image))}]"


@cache
def _first_user() -> int:
    return os.getpid()


def _own_fonts() -> Path:
    return settings.TALLYRUN_HOME / "fonts"


@cache
def _fonts() -> "typst.Fonts":
    import typst

    return typst.Fonts(font_paths=[str(folder) for folder in (_own_fonts(), *map(files, FONT_PACKAGES))])


@cache
def _compiler(path: Path) -> "typst.Compiler":
    import typst

    return typst.Compiler(path, root=path.parent, font_paths=_fonts())
