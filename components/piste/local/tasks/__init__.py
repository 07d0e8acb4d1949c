"""Tasks: their DDL, their graphs, and running them."""

from piste.local.tasks import ddl, execute, functions, history_functions, show, travel

__all__ = ["ddl", "execute", "functions", "history_functions", "show", "travel"]
