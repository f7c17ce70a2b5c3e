"""Chooses a module's new tests from a model's answers and the search's, checks them and reports on them."""
