"""What the shipped classifier is made from, and how it is measured. Not part of the wheel."""
