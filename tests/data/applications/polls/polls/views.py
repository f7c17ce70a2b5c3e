from django.shortcuts import get_object_or_404, redirect, render

from .models import Poll


def poll(request, pk):
    found = get_object_or_404(Poll, pk=pk)
    if request.method == "POST":
        found.votes += 1
        found.save()
        return redirect(request.path)
    return render(request, "poll.html", {"poll": found})
