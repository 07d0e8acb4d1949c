"""Each step's columns and where they come from, worked out without an account. `lineage.py` is what others use."""
