"""Finds tests with no model: builds calls, varies them under feedback, and records what they do."""
