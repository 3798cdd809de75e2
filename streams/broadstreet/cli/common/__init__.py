"""Options and output formatting that several commands share."""
