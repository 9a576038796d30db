"""From a question and its tags to ranked commonsense sentences."""
