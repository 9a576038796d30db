"""One reader for each layout of question files."""
