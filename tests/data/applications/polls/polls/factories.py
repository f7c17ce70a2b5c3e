import factory

from .models import Poll


class PollFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Poll

    title = "Lunch"
