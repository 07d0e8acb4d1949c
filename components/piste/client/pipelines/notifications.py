"""The notifications that have not reached their channels."""

from piste.client.pipelines.graph import Graph
from piste.client.statements import rows_of
from piste.contract.notifications import send_errors
from piste.contract.positions import Positions
from piste.sql.quoting import identifier, literals, parse_name


def undelivered(graph: Graph, found: Positions) -> list[str]:
    """The messages that did not arrive, each with what to do.

    Snowflake's own error is left out, since a webhook's reply may hold a secret.
    """
    if not (notify := graph.gate and graph.gate.notify):
        return []
    unsent = [
        f"a message for {channel.label} could not be sent, and is tried again later ({error.rstrip('.')})"
        for channel, error in send_errors(notify, found)
    ]
    arguments = "START_TIME => DATEADD('DAY', -7, CURRENT_TIMESTAMP()), RESULT_LIMIT => 10000"
    history = f"TABLE({identifier(graph.handle.database)}.INFORMATION_SCHEMA.NOTIFICATION_HISTORY({arguments}))"
    names = literals(parse_name(channel.integration)[0] for channel in notify.channels)
    failing = rows_of(
        graph.connection,
        f"SELECT INTEGRATION_NAME FROM {history} WHERE INTEGRATION_NAME IN ({names}) "
        "AND STATUS IN ('SUCCESS', 'FAILURE') GROUP BY 1 HAVING MAX_BY(STATUS, CREATED) = 'FAILURE' ORDER BY 1",
    )
    return unsent + [
        f"Snowflake could not deliver the last message through {identifier(row['INTEGRATION_NAME'])}; "
        "INFORMATION_SCHEMA.NOTIFICATION_HISTORY says why"
        for row in failing
    ]
