"""One module for each comparison."""
