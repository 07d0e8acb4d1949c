"""The resources as the code that `pulumi import` prints calls them: a name in Pulumi, then the provider's inputs."""

from typing import Any, ClassVar

from pulumi import ResourceOptions

from piste.resources.base import SnowflakeObject
from piste.specs.base import Spec
from piste.specs.procedure import FunctionSpec, ProcedureSpec
from piste.specs.storage import FileFormatSpec, SchemaSpec, SequenceSpec, StageSpec, StreamSpec, TableSpec
from piste.specs.task_graph import TaskGraphSpec
from piste.specs.views import ViewSpec

TaskArgs = ArgumentArgs = TablePropertiesArgs = ColumnPropertiesArgs = dict


class _Imported(SnowflakeObject):
    spec: ClassVar[type[Spec]]

    def __init__(self, resource_name: str, /, *, name: str, opts: ResourceOptions | None = None, **inputs: Any) -> None:
        super().__init__(self.spec, name, inputs, resource_name, opts)


class Schema(_Imported):
    spec = SchemaSpec


class Table(_Imported):
    spec = TableSpec


class FileFormat(_Imported):
    spec = FileFormatSpec


class Stage(_Imported):
    spec = StageSpec


class Stream(_Imported):
    spec = StreamSpec


class Sequence(_Imported):
    spec = SequenceSpec


class View(_Imported):
    spec = ViewSpec


class Function(_Imported):
    spec = FunctionSpec


class Procedure(_Imported):
    spec = ProcedureSpec


class TaskGraph(_Imported):
    spec = TaskGraphSpec
