from . import importers as importers
from .client.errors import QueryCancelled as QueryCancelled, QueryError as QueryError, QueryFailed as QueryFailed
from .client.queries.connections import Connection as Connection, Secret as Secret
from .client.queries.handles import QueryHandle as QueryHandle
from .client.queries.query import Query as Query
from .client.queries.results import QueryResult as QueryResult
from .declare.columns import Column as Column
from .declare.datasets.dataset import Package as Package
from .declare.datasets.derived import (
    Function as Function,
    MaterializedView as MaterializedView,
    StoredProcedure as StoredProcedure,
    TableFunction as TableFunction,
    View as View,
)
from .declare.datasets.entities import Entity as Entity, ToMany as ToMany, ToOne as ToOne
from .declare.datasets.model_columns import SqlType as SqlType
from .declare.errors import DeclarationError as DeclarationError
from .declare.pipelines.changes import Changes as Changes
from .declare.pipelines.conditions import (
    AllOf as AllOf,
    AnyOf as AnyOf,
    HasData as HasData,
    Not as Not,
    Returned as Returned,
)
from .declare.pipelines.deliveries import ByFolder as ByFolder, ByName as ByName, EachFile as EachFile
from .declare.pipelines.expectations import (
    AcceptedValues as AcceptedValues,
    Freshness as Freshness,
    NoRows as NoRows,
    NotNull as NotNull,
    Pattern as Pattern,
    Range as Range,
    References as References,
    RowCount as RowCount,
    Unique as Unique,
)
from .declare.pipelines.formats import (
    Csv as Csv,
    FixedWidth as FixedWidth,
    Json as Json,
    Parquet as Parquet,
    Tsv as Tsv,
    Xml as Xml,
)
from .declare.pipelines.notifications import Email as Email, Overdue as Overdue, Webhook as Webhook
from .declare.pipelines.on_change import OnChange as OnChange
from .declare.pipelines.preloads import Ack as Ack, Imported as Imported, Pending as Pending
from .declare.pipelines.query_steps import Checks as Checks, SqlView as SqlView
from .declare.pipelines.retention import Retention as Retention
from .declare.pipelines.steps import Ending as Ending, Python as Python, Sql as Sql
from .declare.pipelines.table_steps import Load as Load, Transform as Transform
from .declare.pipelines.triggers import (
    Cron as Cron,
    Every as Every,
    Manual as Manual,
    OnFiles as OnFiles,
    Upstream as Upstream,
)
from .declare.pipelines.writes import (
    Append as Append,
    DeleteInsert as DeleteInsert,
    Overwrite as Overwrite,
    OverwritePartition as OverwritePartition,
    Scd2 as Scd2,
    Upsert as Upsert,
)
from .declare.platform import S3Access as S3Access, ServiceUser as ServiceUser, Warehouse as Warehouse
from .resources.datasets.dataset import Dataset as Dataset
from .resources.datasets.replication import Replication as Replication
from .resources.definitions.definitions import Definitions as Definitions
from .resources.grants import Grants as Grants
from .resources.pipelines.pipeline import Pipeline as Pipeline
from .resources.platform import Platform as Platform
from .resources.procedure import Procedure as Procedure
from .resources.storage import (
    FileFormat as FileFormat,
    Schema as Schema,
    Sequence as Sequence,
    Stage as Stage,
    Stream as Stream,
    Table as Table,
)
from .resources.task_graph import Task as Task, TaskGraph as TaskGraph
