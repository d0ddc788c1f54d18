from django.core.exceptions import ValidationError

from billing.delivery.errors import CannotRender
from billing.delivery.typesetting import PDF_A, as_input, typeset
from billing.models import Logo

MAX_LOGO_BYTES = 2 * 2**20
PRINT_PPI = 300
_RASTER_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")


def store_logo(image: bytes) -> Logo:
    """Documents keep their logo for good, so one is stored only after it has been printed on trial."""
    if len(image) > MAX_LOGO_BYTES:
        raise ValidationError(f"A logo may be at most {MAX_LOGO_BYTES // 2**20} MB.")
    is_raster = image.startswith(_RASTER_SIGNATURES)
    if not is_raster and b"<svg" not in image:
        raise ValidationError("A logo must be a PNG, JPEG or SVG image.")
    try:
        if is_raster:
            # Redrawn at the size it is printed, so that a photograph does not swell and slow every document.
            image = typeset("documents/logo.typ", {"logo": as_input(image)}, format="png", ppi=PRINT_PPI)
        typeset("documents/logo.typ", {"logo": as_input(image)}, **PDF_A)
    except CannotRender as error:
        raise ValidationError(f"This image cannot be printed: {error.__cause__}.") from error
    return Logo.objects.create(image=image, format="png" if is_raster else "svg")
