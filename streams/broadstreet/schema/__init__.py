"""The records, events and identifiers that the other packages exchange."""
