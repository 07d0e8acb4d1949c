"""Makes a view that streams follow. Replacing a view breaks its streams, so they are made again at their offsets."""

from contextlib import suppress

from ...contract.descriptions import FollowedView, Statements, digest
from ...contract.streams import Listed, extend_retention, list_streams
from ...sql.binding import inlined
from ...sql.errors import message_of
from ...sql.quoting import literal, parse_name, qualified
from ..task_run import Run
from .result_types import result_columns
from .streams import find_streams, replace_stream
from .view_properties import with_properties


def make_view(run: Run, step: Statements, view: FollowedView, create: str) -> list[str]:
    """Returns warnings. An attempt that is cut short leaves its bookmarks, from which the next one goes on."""
    account, query = run.account, inlined(view.query, run.values)
    streams, version = find_streams(run, view.streams), digest(inlined(create, run.values))
    following = [name for name, stream in streams.items() if stream.is_on_view and not stream.is_stale]
    is_current = len(following) == len(streams) and all(each.view_digest == version for each in streams.values())
    if is_current and _has_columns_of(run, view, query):
        return []
    warnings = []
    for name in following:
        bookmark, stand_in = _bookmark(view, name)
        # A future grant reaches this view too, so it has the same policies.
        plain = f"CREATE OR REPLACE VIEW {stand_in} AS\n{view.query}"
        account.run(inlined(with_properties(run, step, plain, stand_in), run.values))
        try:
            account.run(f"CREATE OR REPLACE STREAM {bookmark} ON VIEW {stand_in} AT (STREAM => {literal(name)})")
        except Exception as error:  # as when the query reads a table whose changes were not tracked then
            warnings.append(f"the stream {name} starts again from now: {message_of(error)}")
    bookmarks = list_streams(account.run, run.layout.database, (_bookmark(view, name)[0] for name in streams))
    run.execute(create)
    for name, stream in streams.items():
        _follow(run, view, stream, bookmarks.get(_bookmark(view, name)[0]), version)
        for keyword, own in zip(("STREAM", "VIEW"), _bookmark(view, name), strict=True):
            account.run(f"DROP {keyword} IF EXISTS {own}")
    with suppress(Exception):  # the tables may be another role's; a stream that ages is reported all the same
        extend_retention(account.run, find_streams(run, view.streams)[view.streams[0]].row)
    return warnings


def _follow(run: Run, view: FollowedView, stream: Listed, bookmark: Listed | None, version: str) -> None:
    on, since = f"VIEW {view.name}", run.started_at.isoformat()
    if bookmark and not bookmark.is_stale:
        on, since = f"{on} AT (STREAM => {literal(bookmark.name)})", stream.since
    replace_stream(run, stream, on, stream.comment_with(version, since))


def _has_columns_of(run: Run, view: FollowedView, query: str) -> bool:
    """A view keeps the columns that `*` gave when it was made."""
    with suppress(Exception):
        return result_columns(run.account, f"SELECT * FROM {view.name}") == result_columns(run.account, query)
    return False


def _bookmark(view: FollowedView, stream: str) -> tuple[str, str]:
    """A stream that keeps the offset meanwhile, and the view that it is on."""
    schema, name = parse_name(view.name)[:-1], f"PISTE_BOOKMARK_{digest(stream).upper()}"
    return qualified(*schema, name), qualified(*schema, f"{name}_VIEW")
