"""Python source and its syntax trees. Nothing here runs the project."""
