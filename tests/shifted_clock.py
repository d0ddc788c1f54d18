"""As one of EXTRA_APPS, this puts Django's clock forward by the seconds in the file that CLOCK_SHIFT names."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.utils import timezone

timezone.now = lambda: datetime.now(UTC) + timedelta(seconds=float(Path(os.environ["CLOCK_SHIFT"]).read_text()))
