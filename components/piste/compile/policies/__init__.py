"""Follows masks and row access policies from the tables that declare them to those that are derived."""
