"""Forms that give a document its date."""

from typing import Any

from django import forms

from billing.admin.common.base import today
from billing.admin.common.widgets import DateInput
from billing.invoicing.dates import check_date_by_hand
from billing.models.fields import IN_CALENDAR, as_validation_error


class DatedForm(forms.Form):
    """It asks before it takes a date in the future. The answer names the date, and so holds for that one only."""

    date = forms.DateField(validators=IN_CALENDAR, widget=DateInput)
    ahead = forms.CharField(required=False)

    def clean(self) -> dict[str, Any]:
        day, self.asks_about = self.cleaned_data.get("date"), None
        if day and day > today():
            with as_validation_error():
                check_date_by_hand(day)
            self.asks_about = day
            if self.cleaned_data["ahead"] != day.isoformat():
                self.add_error("ahead", "Confirm the date.")
        return self.cleaned_data
