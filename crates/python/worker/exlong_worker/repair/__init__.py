"""Repairs the user's own failing tests."""
