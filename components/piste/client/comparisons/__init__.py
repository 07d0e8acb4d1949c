"""Compares the tables of one pipeline in two stacks."""
