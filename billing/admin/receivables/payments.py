from django.contrib import admin

from background.admin.actions import process_action
from background.admin.base import ReadOnlyAdmin
from billing.admin.common.columns import day_column, money_column
from billing.models import Payment


@admin.register(Payment)
class PaymentAdmin(ReadOnlyAdmin):
    list_display = ("reference", day_column("date", "date"), money_column("amount", "amount"), "payer", "status")
    list_filter = ("status",)
    fields = ("reference", "date", "amount", "currency", "text", "payer", "status", "reason")
    ordering = ["-id"]
    actions = [process_action("match_payments")]
