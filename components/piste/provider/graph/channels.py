"""Refuses a pipeline whose notifications could not be sent, while somebody is there to read why."""

from collections.abc import Iterator

from piste.contract.descriptions import Channel
from piste.contract.notifications import webhook_secret
from piste.contract.task_bodies import notify_in
from piste.provider.account import Account
from piste.provider.errors import DeployError
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.flags import is_true
from piste.sql.quoting import identifier, qualified


def check_channels(account: Account, graph: TaskGraphSpec) -> None:
    if not (notify := notify_in(graph.tasks[graph.roots[0]].sql)):
        return
    listed = {identifier(row["name"]): row for row in account.query("SHOW NOTIFICATION INTEGRATIONS")}
    problems = (
        problem for each in notify.channels for problem in _problems(account, each, listed.get(each.integration))
    )
    if found := dict.fromkeys(problems):
        raise DeployError("\n".join(f"Pipeline {notify.pipeline!r}: notify= {problem}" for problem in found))


def _problems(account: Account, channel: Channel, shown: dict[str, str] | None) -> Iterator[str]:
    name, kind = channel.integration, "EMAIL" if channel.to else "WEBHOOK"
    subject, administrator = f"uses the integration {name}, which", "have an administrator run:"
    if not shown:
        rest = "" if channel.to else " WEBHOOK_URL = '...'"
        yield (
            f"{subject} does not exist, or which the role {account.role} may not use; "
            f"check the name, or {administrator} "
            f"CREATE NOTIFICATION INTEGRATION IF NOT EXISTS {name} TYPE = {kind} ENABLED = TRUE{rest}; "
            f"GRANT USAGE ON INTEGRATION {name} TO ROLE {account.role}"
        )
    elif shown["type"] != kind:
        yield f"{subject} has TYPE = {shown['type']}; give {kind.title()}() one of TYPE = {kind}"
    elif not is_true(shown["enabled"]):
        yield f"{subject} is disabled; {administrator} ALTER NOTIFICATION INTEGRATION {name} SET ENABLED = TRUE"
    else:
        described = account.query(f"DESCRIBE NOTIFICATION INTEGRATION {name}")
        properties = {row["property"]: row["property_value"] or "" for row in described}
        allowed = {each.strip(" '\"[]") for each in properties.get("ALLOWED_RECIPIENTS", "").lower().split(",")} - {""}
        if allowed and (strangers := [address for address in channel.to if address.lower() not in allowed]):
            yield f"{subject} may not send to {', '.join(strangers)}; add that to its ALLOWED_RECIPIENTS"
        if (secret := webhook_secret(described)) and not account.find("SECRETS", secret):
            yield (
                f"{subject} has a secret that the role {account.role} may not read; {administrator} GRANT READ ON "
                f"SECRET {qualified(*secret)} TO ROLE {account.role}, and USAGE on that secret's database and schema"
            )
