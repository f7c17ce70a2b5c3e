from django.db import models


class Poll(models.Model):
    title = models.CharField(max_length=50)
    votes = models.IntegerField(default=0)
