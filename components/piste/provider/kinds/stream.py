"""Streams."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

from piste.contract.positions import has_data
from piste.contract.streams import MAX_UNREAD_DAYS, Listed, extend_retention
from piste.provider.errors import DeployError, MissingSource, StatementFailed
from piste.provider.kinds.base import Live
from piste.provider.kinds.data import DataKind
from piste.provider.operation import Operation
from piste.specs.losses import Harm, Loss
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.names import UNKNOWN
from piste.specs.storage import StreamSpec
from piste.sql.dynamic_tables import is_dynamic
from piste.sql.flags import is_true
from piste.sql.quoting import in_full, literal, parse_name, qualified
from piste.sql.stages import refresh_sql

STALE = "stale"
_DYNAMIC = "DYNAMIC TABLE"


class StreamKind(DataKind[StreamSpec]):
    spec = StreamSpec
    keyword = "STREAM"
    holds = "unread changes"

    def blank(self, identity: str) -> StreamSpec:
        return self.located(identity).replace(on="")

    def read(self, op: Operation, like: StreamSpec) -> Live[StreamSpec] | None:
        for row in op.account.find("STREAMS", like.path):
            comment, mark = split_comment(row["comment"])
            stale = is_true(row["stale"])
            if like.moved_by_runs:  # they also mend it, and keep a note in its comment
                return Live(like, mark, "")
            if _is_twin(like):
                twins = op.account.find("STREAMS", parse_name(like.source))
                differs = any(twin[key] != row[key] for twin in twins for key in ("table_name", "mode"))
                return Live(like.replace(comment=comment), mark, STALE if stale or differs else "")
            try:
                source = qualified(*parse_name(row["table_name"] or ""))
            except ValueError:  # a sentence stands there once the source is dropped
                source = like.source
            # For a stage, Snowflake may give the last part of the name alone.
            if like.source == source or like.source.endswith(f".{source}"):
                on = like.on
            else:
                prefix = "@" if str(row["source_type"]).lower() in ("stage", "directory table") else ""
                on = prefix + like.reference(source)
            spec = like.replace(on=on, append_only=row["mode"] == "APPEND_ONLY", comment=comment)
            return Live(spec, mark, STALE if stale else "")
        return None

    def respelled(self, old: StreamSpec, new: StreamSpec) -> StreamSpec:
        on = new.on if old.source == new.source else old.on
        return old.replace(
            on=on, show_initial_rows=new.show_initial_rows, starts_at=new.starts_at, source_was=new.source_was
        )

    def losses(self, old: StreamSpec, new: StreamSpec) -> list[Loss]:
        if new.on == UNKNOWN or not _redefined(old, new):
            return []
        changed = "on=" if old.source != new.source else "append_only="
        return [Loss.of(Harm.STREAM_RECREATED, new.allow_data_loss, argument=changed, stream=old.name)]

    def following(self, old: StreamSpec, new: StreamSpec, renames: Mapping[str, str]) -> StreamSpec:
        """A stream survives a rename of its source, and the undoing of one."""
        source = new.source if old.source_was == new.source else renames.get(old.source, old.source)
        return old.replace(on=f"@{source}" if old.on_stage else source)

    def remembering(self, new: StreamSpec, renames: Mapping[str, str]) -> StreamSpec:
        return new.replace(source_was=next((old for old, now in dict(renames).items() if now == new.source), None))

    def rename(self, op: Operation, former: StreamSpec, new: StreamSpec, *, again: bool) -> None:
        """Clones the stream with its offset, as there is no RENAME; `again` if the first may have been read."""
        verb = "CREATE OR REPLACE" if again else "CREATE"
        op.account.run([f"{verb} STREAM {new.address} CLONE {former.address} COPY GRANTS"])
        self.securable(op, new).grant(self.securable(op, former).grants())
        op.account.run([f"DROP STREAM {former.address}"])

    def loses_grants(self, live: Live[StreamSpec], new: StreamSpec) -> bool:
        return _must_recreate(live, new)

    def since(self, op: Operation, former: StreamSpec) -> str:
        return next((Listed(former.address, row).since for row in op.account.find("STREAMS", former.path)), "")

    def is_half_renamed(self, former: Live[StreamSpec], found: Live[StreamSpec]) -> bool:
        return former.mark == found.mark and not _redefined(former.spec, found.spec)

    def repair_losses(self, new: StreamSpec, status: str) -> list[Loss]:
        loss = Loss.of(Harm.STREAM_RESTARTED, True, stream=new.name)
        return [loss] if status == STALE and new.allow_data_loss else []

    def needs_repair(self, new: StreamSpec, status: str) -> bool:
        return new.allow_data_loss if status == STALE else super().needs_repair(new, status)

    def deploy(self, op: Operation, new: StreamSpec, old: StreamSpec | None) -> str:
        if old or new.source_was:
            op.account.changed(new.path)  # its source may have been renamed since the schema's streams were listed
        return super().deploy(op, new, old)

    def refresh(self, op: Operation, old: StreamSpec) -> Live[StreamSpec] | None:
        live = super().refresh(op, old)
        if live and live.status == STALE:
            op.warn(
                f"stream {old.address} is stale: the changes since it was last read are gone from it, and whatever "
                "reads it has missed them. Use `piste rebuild` on a transform that reads it, or else deploy it with "
                "allow_data_loss=True to start it again from now"
            )
        return live

    def plan(
        self, live: Live[StreamSpec] | None, new: StreamSpec, mark: Mark, source: str = "TABLE", offset: str = ""
    ) -> list[str]:
        comment = marked(new.comment, mark)
        if live and not _must_recreate(live, new):
            return [] if (live.spec.comment, live.mark) == (new.comment, mark) else [self.set_comment(new, comment)]
        head = f"CREATE OR REPLACE STREAM {new.address} COPY GRANTS" if live else f"CREATE STREAM {new.address}"
        flags = " APPEND_ONLY = TRUE" if new.append_only else ""
        flags += " SHOW_INITIAL_ROWS = TRUE" if new.show_initial_rows else ""
        return [f"{head} ON {source} {new.source}{offset}{flags} COMMENT = {literal(comment)}"]

    def apply(self, op: Operation, live: Live[StreamSpec] | None, new: StreamSpec, old: StreamSpec | None) -> None:
        if live:
            self.refuse_losses(live.spec, new)
        wanted = self.with_comment(live, new)
        if live is None or _must_recreate(live, new):
            apart = op.apart_from_runs(new.path) if live else nullcontext()
            with apart, self.keeping_grants(op, live, wanted) as noted:
                self._create(op, live, _on_source_of_twin(op, noted) if _is_twin(new) else noted)
        else:
            op.account.run(self.plan(live, wanted, op.mark))
        if new.refresh_stage:
            _refresh_stage(op, new)
        if new.long_lived:
            _extend_retention(op, new)

    def _create(self, op: Operation, live: Live[StreamSpec] | None, new: StreamSpec) -> None:
        source, op = _source_kind(op, new), replace(op, mark=replace(op.mark, since=""))
        live = live and Live(live.spec.replace(on=""), live.mark, live.status)  # so that the plan replaces it
        if new.starts_at and source == _DYNAMIC:
            op.warn(f"stream {new.address} starts from now, as one on a dynamic table cannot start at {new.starts_at}")
        elif new.starts_at and source != "STAGE":
            other = qualified(*in_full(new.starts_at, new.path[0]))
            try:
                op.account.run(self.plan(live, new, op.mark, source, f" AT (STREAM => {literal(other)})"))
                return
            except StatementFailed as error:
                if error.query_id is None:
                    raise
                op.warn(f"stream {new.address} starts from now, and not where {new.starts_at} is: {error.reason}")
        op.account.run(self.plan(live, new, op.mark, source))

    def contents(self, op: Operation, live: Live[StreamSpec]) -> str | None:
        try:
            [row] = op.account.query(f"SELECT {has_data(live.spec.address)} AS UNREAD")
        except StatementFailed as error:
            if error.query_id is None:
                raise
            return None if live.status == STALE else f"an offset that cannot be checked ({error.reason})"
        return "unread changes" if is_true(row["UNREAD"]) else None


def _is_twin(stream: StreamSpec) -> bool:
    return (
        bool(stream.starts_at and stream.on)
        and stream.on != UNKNOWN
        and parse_name(stream.starts_at or "")[-2:] == parse_name(stream.source)[-2:]
    )


def _on_source_of_twin(op: Operation, stream: StreamSpec) -> StreamSpec:
    path = parse_name(stream.source)
    op.account.changed(path)
    for row in op.account.find("STREAMS", path):
        try:
            source = in_full(row["table_name"] or "", *path[:2])
        except ValueError:
            break
        return stream.replace(on=qualified(*source), append_only=row["mode"] == "APPEND_ONLY")
    raise MissingSource(
        f"there is no stream {stream.source} with a source for it to follow; "
        "if this program declares it, have the pipeline depend on it, so that it is created first"
    )


def _refresh_stage(op: Operation, stream: StreamSpec) -> None:
    try:
        op.account.run([refresh_sql(stream.source)])
    except StatementFailed as error:
        if error.query_id is None:
            raise
        op.warn(f"stream {stream.address} sees no files until {refresh_sql(stream.source)} succeeds: {error.reason}")


def _extend_retention(op: Operation, stream: StreamSpec) -> None:
    op.account.changed(stream.path)
    try:
        for row in op.account.find("STREAMS", stream.path):
            extend_retention(op.account.query, row)
    except StatementFailed as error:
        if error.query_id is None:
            raise
        op.warn(
            f"stream {stream.address} goes stale if changes wait in it for 14 days ({error.reason}); to allow more, "
            f"have the owner of its table set MAX_DATA_EXTENSION_TIME_IN_DAYS = {MAX_UNREAD_DAYS}"
        )


def _redefined(old: StreamSpec, new: StreamSpec) -> bool:
    return (old.source, old.append_only) != (new.source, new.append_only)


def _must_recreate(live: Live[StreamSpec], new: StreamSpec) -> bool:
    return _redefined(live.spec, new) or (live.status == STALE and new.allow_data_loss)


def _source_kind(op: Operation, stream: StreamSpec) -> str:
    if stream.on_stage:
        return "STAGE"
    path = parse_name(stream.source)
    op.account.changed(path)  # it may be newer than the listing
    for row in op.account.find("OBJECTS", path):
        if not is_dynamic(row):
            return "VIEW" if row["kind"] == "VIEW" else "TABLE"
        if stream.append_only:
            raise DeployError(
                f"{stream.source} is a dynamic table, whose streams show every change; leave out append_only="
            )
        return _DYNAMIC
    if op.account.find("STAGES", path):
        return "STAGE"
    raise MissingSource(
        f"there is no table, view or stage {stream.source} for it to follow; "
        "if this program declares it, pass the resource itself as on=, so that it is created first"
    )
