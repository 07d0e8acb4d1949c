"""Fills a database from another, so that a stack can try a change on real data."""
