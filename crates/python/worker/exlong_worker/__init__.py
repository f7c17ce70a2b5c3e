"""The side of `exlong-gen cover` that runs under the project's interpreter. It needs only pytest and coverage.py."""
