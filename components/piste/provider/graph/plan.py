"""A whole deploy of a graph: note, pause, edits, resume. No I/O.

A started root cannot be written to, so a deploy first creates a *note*: a suspended task of its own that
says what to start at the end, and that outlasts the edits. A suspended root with a note beside it was left by a deploy
that was cut short. One without a note was paused by an operator.
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from piste.contract import deploy_notes
from piste.graphs import reached
from piste.provider.deploys.notes import COMMENT, note_name
from piste.provider.graph.definitions import Definition, Tasks
from piste.provider.graph.edits import Editor, Step, without_trigger
from piste.specs.marks import Mark, marked
from piste.sql.quoting import literal

_FEW = 3


@dataclass(frozen=True)
class Survey:
    """A schema's tasks, and which of them are one graph's."""

    schema: str
    tasks: Tasks
    members: Set[str]
    notes: Set[str] = frozenset()

    @property
    def live(self) -> dict[str, Definition]:
        return {name: self.tasks[name] for name in sorted(self.members)}

    @property
    def to_resume(self) -> set[str]:
        """The roots that an unfinished deploy meant to start."""
        marks = (self.tasks[name].mark for name in self.notes)
        return {unquote(root) for mark in marks if mark for root in mark.resume.split(",") if root}

    @property
    def is_held(self) -> bool:
        """Whether tables have changed that the graph, as it was, must not run against."""
        return any(mark and mark.held for mark in (self.tasks[name].mark for name in self.notes))

    @property
    def is_half_edited(self) -> bool:
        return any(not (mark and mark.held) for mark in (self.tasks[name].mark for name in self.notes))

    def is_paused(self, root: str | None) -> bool:
        """Whether an operator holds the graph. Nobody can have paused a root that cannot be started."""
        if root and self.tasks[root].started:
            return False
        if self.notes:
            return any(mark and mark.paused for mark in (self.tasks[name].mark for name in self.notes))
        return root is not None and self.tasks[root].has_trigger

    def started_roots(self) -> list[str]:
        """The started roots that lock any member, which may be others' tasks if edges were added by hand."""
        seen = reached(self.members, {name: task.above & self.tasks.keys() for name, task in self.tasks.items()})
        return sorted(name for name in seen if self.tasks[name].started and not self.tasks[name].above)


def is_note(name: str) -> bool:
    return name.startswith(deploy_notes.PREFIX)


def plan(survey: Survey, wanted: Tasks, mark: Mark, *, in_bulk: bool = True, leaving: Mark | None = None) -> list[Step]:
    """The steps of a deploy. With `in_bulk`, the last step may be tentative.

    `mark` is for the note, which in the end is dropped, or left with the mark `leaving`.
    """
    editor = Editor(survey.schema, survey.live, wanted)
    roots = [name for name, task in wanted.items() if not task.above]
    starting = [name for name in roots if wanted[name].started]
    children = sorted(name for name in wanted if wanted[name].above and wanted[name].started)
    children = [name for name in children if editor.ends_suspended(name)]
    in_bulk = in_bulk and len(children) > _FEW and len(roots) == 1 and _nothing_must_stay_suspended(survey, wanted)
    if in_bulk and not starting and wanted[roots[0]].has_trigger:
        # Resuming in bulk starts the root too, unless it has no trigger yet.
        in_bulk = roots[0] not in survey.members
        if in_bulk:
            editor = Editor(survey.schema, survey.live, {**wanted, roots[0]: without_trigger(wanted[roots[0]])})

    edits = editor.steps()
    running = survey.started_roots()
    pausing = running if edits or children else [name for name in running if name in roots and name not in starting]
    others = sorted({*pausing, *survey.to_resume} & (survey.tasks.keys() - survey.members))
    steps = [editor.alter(name, "SUSPEND") for name in pausing] + edits

    if in_bulk:
        steps += [editor.alter(name, "RESUME") for name in children if wanted[name].finalizes]
        enable = f"SELECT SYSTEM$TASK_DEPENDENTS_ENABLE({literal(f'{survey.schema}.{roots[0]}')})"
        steps.append(Step(roots[0], enable, tentative=not starting))  # a root without a trigger cannot resume
    else:
        stopped = [name for name in starting if name in pausing or name not in running]
        steps += [editor.alter(name, "RESUME") for name in children + stopped]

    notes, name = set(survey.notes), note_name(mark.graph)
    if edits or children:
        note = _note(
            mark, starting + others, next((wanted[root] for root in roots), None) or survey.tasks[edits[0].task]
        )
        if name not in notes or survey.tasks[name].mark != note.mark:
            create = editor.create(name, note, "CREATE OR REPLACE" if name in survey.tasks else "CREATE")
            steps.insert(0, Step(next(iter(roots), name), create.sql))
        notes.add(name)
    if steps and steps[-1].tentative:
        return steps
    steps += [editor.alter(root, "RESUME") for root in others if root in pausing or not survey.tasks[root].started]
    if leaving and name in notes:
        steps += [editor.drop(other) for other in sorted(notes - {name})]
        return [*steps, editor.alter(name, f"SET COMMENT = {literal(marked(COMMENT, leaving))}")]
    return steps + [editor.drop(other) for other in sorted(notes)]


def _note(mark: Mark, resume: list[str], beside: Definition) -> Definition:
    """The deploy's note. It borrows a warehouse, since a serverless task needs a privilege that the graph may not."""
    return Definition(
        sql="SELECT 1",
        settings={key: value for key, value in beside.settings.items() if key == "WAREHOUSE"},
        comment=COMMENT,
        mark=replace(mark, resume=",".join(quote(name, safe="") for name in resume)),
    )


def _nothing_must_stay_suspended(survey: Survey, wanted: Tasks) -> bool:
    """Whether SYSTEM$TASK_DEPENDENTS_ENABLE is safe: it resumes all below the root, others' tasks included."""
    strangers = (task for name, task in survey.tasks.items() if name not in survey.members)
    return all(task.started for task in wanted.values() if task.above) and not any(
        task.above & survey.members for task in strangers
    )
