"""Runs that change the rows which tables already have."""
