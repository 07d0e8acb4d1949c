"""Reads the bodies of tasks."""

from piste.contract.descriptions import Echo
from piste.contract.task_bodies import description_in


def step_in(task_body):
    """The declared step that a task runs, or `gate` or `finalizer`."""
    description = description_in(task_body)
    return description.step if description and not isinstance(description, Echo) else None
