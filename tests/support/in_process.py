"""Runs a deployed pipeline's tasks in this process, where a test can count their statements or kill them."""

import re
import uuid

from snowflake.snowpark import Session
from snowflake.snowpark._internal import telemetry

from piste.contract import task_bodies
from piste.contract.layout import PROCEDURE
from piste.runtime import handler
from piste.sql.errors import StepFailed
from piste.sql.quoting import literal, read_literal
from tests.support.sweeps import EXHAUSTIVE

LEAVES_NOTHING = re.compile(r"SELECT|LIST|SHOW|DESCRIBE|CREATE OR REPLACE TEMP|(COPY|INSERT) INTO PISTE_\w+ ")
telemetry.PS_UTIL_AVAILABLE = False  # as in a procedure's worker


def crash_points(statements):
    """The statements to die after, by number.

    Dying after one that only reads, or that fills a temporary table, leaves what dying before it does.
    """
    return [number for number, sql in enumerate(statements, 1) if EXHAUSTIVE or not LEAVES_NOTHING.match(sql)]


class Died(BaseException):
    pass


class TaskSession:
    """A Snowpark session that answers what only a task can ask. Once it has died, nothing reaches the account."""

    def __init__(self, session, answers, watch):
        self.session, self.answers, self.watch, self.dead = session, answers, watch, False

    def __getattr__(self, name):
        return getattr(self.session, name)

    def sql(self, text, params=None):
        if self.dead:
            raise Died
        self.dead = bool(self.watch(text))
        text = re.sub(
            r"SYSTEM\$TASK_RUNTIME_INFO\('(\w+)'\)", lambda call: literal(self.answers.get(call[1], "")), text
        )
        text = text.replace("SYSTEM$GET_TASK_GRAPH_CONFIG()", literal(self.answers.get("config", "{}"))).replace(
            "CALL SYSTEM$SET_RETURN_VALUE", "SELECT "
        )
        return self.session.sql(text, params=params)


class Runner:
    """`sent` has the last run's statements. With `dies_after=n`, the task that sends its nth goes no further.

    `dies_after` may also be a statement's text, or a function of the statements sent so far.
    """

    config = "{}"

    def __init__(self, shop, connect):
        self.connect, self.session, self.sent, self.group, self.tasks = connect, None, [], None, {}
        for row in shop.sql("show tasks in schema piste_shop"):
            if not (body := next((value for value in row if isinstance(value, str) and PROCEDURE in value), None)):
                continue
            body = read_literal(body.removeprefix("EXECUTE IMMEDIATE ")) if body.startswith("EXECUTE") else body
            text = read_literal(body.partition(f"{PROCEDURE}(")[2])
            self.tasks[task_bodies.read(text).step] = (row[1], text)

    def run(self, *steps, dies_after=None, retry=False):
        """The gate and then these steps, or with `retry` just these in the same run. Gives the errors by step."""
        self.sent, errors = [], {}

        def is_last(text):
            self.sent.append(text)
            return dies_after(self.sent) if callable(dies_after) else dies_after in (len(self.sent), text)

        if not retry:
            self.group = str(uuid.uuid4())
        for step in steps if retry else ("gate", *steps):
            try:
                self._call(step, is_last)
            except StepFailed as error:
                errors[step] = str(error)
            except Died:
                return {step: "died"}
        return errors

    def _call(self, step, watch):
        if self.session is None:
            connection = self.connect(schema="PISTE_SHOP", paramstyle="qmark")
            self.session = Session.builder.configs({"connection": connection}).create()
        task, text = self.tasks[step]
        answers = {"CURRENT_TASK_GRAPH_RUN_GROUP_ID": self.group, "CURRENT_TASK_NAME": task, "config": self.config}
        session = TaskSession(self.session, answers, watch)
        try:
            handler.main(session, text)
        finally:
            if session.dead:
                self.session.close()
                self.session = None
                raise Died
