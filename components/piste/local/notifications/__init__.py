"""Notifications, which are recorded and never sent. Importing a module registers what it handles."""

from piste.local.notifications import functions, integrations, sending

__all__ = ["functions", "integrations", "sending"]
