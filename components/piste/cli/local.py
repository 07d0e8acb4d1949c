"""`piste local`: a local account in the background."""

import json
import re
from collections import Counter
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from piste.cli import environment
from piste.cli.environment import pulumi_program
from piste.cli.terminal import say, working
from piste.client.errors import ClientError
from piste.local.hosting import daemon
from piste.wording import counted

SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
LISTED_RUNS = 40

app = typer.Typer(no_args_is_help=True, help="A local account, kept in ./.piste or $PISTE_LOCAL_DIR.")


@app.command()
def start(
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a new account: standard, the default, or locked-down.")
    ] = None,
) -> None:
    """Start the local account in the background."""
    folder = environment.local_folder()
    state = "was already running" if daemon.running(folder) else "is running"
    is_new = not folder.exists()
    with working("Starting the local account"):
        parameters = daemon.start(folder, profile)
    if is_new:
        (folder / ".gitignore").write_text("*\n")  # it holds a password
    say(f"The local account {state} at {parameters['host']}:{parameters['port']}, with its data in {folder}.")
    say("Point this shell at it with: ", ('eval "$(piste local env)"', "bold"))


@app.command()
def stop() -> None:
    """Stop the local account. Its data stays."""
    folder = environment.local_folder()
    stopped = daemon.stop(folder)
    say(f"The local account has stopped; its data stays in {folder}." if stopped else f"No account runs in {folder}.")


@app.command()
def env() -> None:
    """Print shell commands that point pulumi and piste at the local account.

    Use it as: eval "$(piste local env)"
    """
    folder = environment.local_folder()
    if not (parameters := daemon.running(folder)):
        print("false")  # so that `eval ... && pulumi up` does not go on to whatever account the shell had
        raise ClientError(f"no local account runs in {folder}; run `piste local start` first")
    print(environment.as_shell(environment.for_local_account(folder, parameters, pulumi_program())))


@app.command()
def clock(
    to: Annotated[
        str | None, typer.Option(metavar="TIME", help="Move to this ISO 8601 time; UTC unless it has an offset.")
    ] = None,
    advance: Annotated[str | None, typer.Option(metavar="LENGTH", help="Move on by this much: 7d, 1h30m, 45s.")] = None,
) -> None:
    """Show the local account's time, or move it on and run what falls due."""
    if to is not None and advance is not None:
        raise typer.BadParameter("give --to or --advance, not both")
    move = [_moment(to)] if to is not None else [_seconds(advance)] if advance is not None else []
    with working("Running what falls due"):
        reply = _ask("SYSTEM$LOCAL_CLOCK", move)
    _say_runs(reply["ran"])
    ran = f" {counted(len(reply['ran']), 'run')} on the way." if move else ""
    say(f"The local account's time is {_shown(reply['now'])} UTC.{ran}")


@app.command()
def messages() -> None:
    """Show the emails and webhook messages that the local account has recorded. It sends none."""
    recorded = _ask("SYSTEM$LOCAL_MESSAGES", [])
    for message in recorded:
        to = f" to {', '.join(message['to'])}" if "to" in message else ""
        say((f"{_shown(message['at'])}  {message['integration']}{to}", "bold"))
        for line in filter(None, [message.get("subject"), *message.get("body", message["text"]).splitlines()]):
            say(f"    {line}")
        if "error" in message:
            say((f"    {message['error']}", "red"))
    say(f"{counted(len(recorded), 'message')} recorded, and none sent.")


def _moment(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time such as 2030-03-09T12:00", param_hint="--to") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def _seconds(text: str) -> int:
    if not re.fullmatch(r"(\d{1,9}[wdhms]){1,5}", text):
        raise typer.BadParameter(f"{text!r} is not a length such as 7d, 1h30m or 45s", param_hint="--advance")
    return sum(int(number) * SECONDS[unit] for number, unit in re.findall(r"(\d+)(.)", text))


def _ask(function: str, arguments: list[Any]) -> Any:
    import snowflake.connector  # slow to import, and the other commands here do without it

    folder = environment.local_folder()
    if not (parameters := daemon.running(folder)):
        raise ClientError(f"no local account runs in {folder}; run `piste local start` first")
    try:
        with snowflake.connector.connect(**parameters, paramstyle="qmark") as connection:
            cursor = connection.cursor()
            cursor.execute(f"SELECT {function}({'?' * len(arguments)})", arguments)
            [(reply,)] = cursor.fetchall()
    except snowflake.connector.Error as error:
        raise ClientError(str(error.raw_msg), code=error.errno) from None
    return json.loads(reply)


def _say_runs(runs: list[dict[str, Any]]) -> None:
    if len(runs) > LISTED_RUNS:
        for (task, state), number in sorted(Counter((run["task"], run["state"]) for run in runs).items()):
            say(f"{task}  {counted(number, 'run')} {state.lower()}")
        return
    for run in runs:
        error = f": {run['error']}" if run["error"] else ""
        say(f"{_shown(run['scheduled_time'])}  {run['task']}  {run['state'].lower()}{error}")


def _shown(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%S}"
