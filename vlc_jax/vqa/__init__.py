"""Questions, answers, vocabularies and the official scorers, in plain Python."""
