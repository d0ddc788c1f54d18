from django import forms
from django.db import models

from background.context import Context
from background.process import Process, register


class Row(models.Model):
    class Meta:
        managed = False

    def __str__(self) -> str:
        return f"Row {self.pk}"


@register
class Noop(Process):
    name = "noop"
    label = "No-op"
    model = Row

    class Parameters(forms.Form):
        records = forms.IntegerField()
        reject_every = forms.IntegerField(required=False)

    def start(self, ctx: Context) -> models.QuerySet[Row]:
        return Row._default_manager.filter(pk__lte=ctx.params["records"])

    def execute(self, ctx: Context, keys: list[int]) -> None:
        if every := ctx.params["reject_every"]:
            for key in keys:
                if key % every == 0:
                    ctx.reject(key, "Rejected on purpose.")
