"""Rules that write an operator which a runtime lacks with the operators that it has."""
