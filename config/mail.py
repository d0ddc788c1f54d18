from collections.abc import Sequence

from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from config.errors import SetupError


class RefusingBackend(BaseEmailBackend):
    """Stands in while no mail server is set, so that no message can seem to have been sent."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        raise SetupError("No mail server is configured: set EMAIL_URL.")
