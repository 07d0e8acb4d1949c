"""Functions, views and dynamic tables outside a dataset."""
