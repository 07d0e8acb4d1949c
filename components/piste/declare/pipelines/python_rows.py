"""A transform whose rows come from Python that an importer has written, such as a dbt model or a large seed."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, field, replace
from functools import cached_property

from piste.declare.model import Several, declaration
from piste.declare.pipelines.table_steps import Transform
from piste.declare.sources import Select
from piste.sql.quoting import literal

MODULE = "piste_rows"


@declaration
class PythonTransform(Transform):
    """Writes what `piste_rows.main(session, run)` leaves in the temporary table `run["table"]`.

    `code` has the files of its procedure. `sql` and `first_sql` come from `standing_for` and never run; `run["first"]`
    says which of them applies. `constant` means that the same code always gives the same rows.
    """

    _: KW_ONLY
    code: Mapping[str, str | bytes] = field(repr=False)
    constant: bool = False
    packages: Several[str] = ()
    imports: Several[str] = ()
    runtime_version: str = "3.11"
    secrets: Mapping[str, str] = field(default_factory=dict)
    external_access_integrations: Several[str] = ()

    entry_point = f"{MODULE}.main"
    takes_values = True

    @cached_property
    def select(self) -> Select:
        return replace(Select.parse(str(self.sql)), deterministic=self.constant)

    def source(self) -> str:
        """The text of all its Python files."""
        return "\n".join(text for text in self.code.values() if isinstance(text, str))


def standing_for(file: str, digest: str, tables: Iterable[str] = ()) -> str:
    """A query that tells lineage, policies and previews what the code reads, and changes when the code does."""
    arguments = [literal(file), literal(digest), *(f"(SELECT * FROM {table})" for table in tables)]
    return f"SELECT * FROM TABLE(PYTHON({', '.join(arguments)}))"
