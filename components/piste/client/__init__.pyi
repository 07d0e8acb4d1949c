from .comparisons.results import Comparison as Comparison, TableComparison as TableComparison
from .corrections.plan import Effect as Effect, Plan as Plan
from .datasets.dataset import DeployedDataset as DeployedDataset
from .datasets.selections import Expand as Expand
from .datasets.transactions import (
    Counts as Counts,
    DuplicateKey as DuplicateKey,
    InvalidRow as InvalidRow,
    KeyReused as KeyReused,
    Transaction as Transaction,
    TransactionError as TransactionError,
    TransactionResult as TransactionResult,
)
from .errors import ClientError as ClientError
from .pipelines.backfills import Backfill as Backfill, BackfillResult as BackfillResult, WindowResult as WindowResult
from .pipelines.controls import Switch as Switch
from .pipelines.handle import Handle as Handle
from .pipelines.history import RunRecord as RunRecord
from .pipelines.pipeline import DeployedPipeline as DeployedPipeline
from .pipelines.replays import Replay as Replay
from .pipelines.results import RunResult as RunResult, StepResult as StepResult
from .pipelines.runs import Run as Run
from .pipelines.status import Status as Status
from .pipelines.step_times import StepTime as StepTime
from .pipelines.uploads import Upload as Upload
from .stack.stacks import Stack as Stack
