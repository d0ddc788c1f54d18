"""The engine's tests make these tables themselves, so the app is installed only in their worker commands."""

from django.db import models


class Item(models.Model):
    name = models.TextField()
    team = models.IntegerField(null=True)
    trouble = models.TextField(default="")
    eligible = models.BooleanField(default=True)
    done = models.IntegerField(default=0)
    followed = models.IntegerField(default=0)
    parent = models.ForeignKey("self", models.DO_NOTHING, null=True, related_name="+")

    class Meta:
        app_label = "sample"

    def __str__(self):
        return self.name
