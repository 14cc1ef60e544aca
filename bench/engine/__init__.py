"""The race against egg."""
