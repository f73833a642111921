"""Network parts that more than one method can use."""
