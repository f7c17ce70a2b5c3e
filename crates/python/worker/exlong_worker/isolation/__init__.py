"""What the project's code reads and changes outside a test, and what of that a test may do."""
