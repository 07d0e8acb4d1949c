"""Who may see what: `acl`, `rls` and `accessPolicy`, as the grants and policies that the caller has named for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from piste.declare.parsing import parse
from piste.declare.privileges import PRIVILEGES
from piste.importers.names import sql_name
from piste.importers.starlake.settings import Settings

_SYNONYMS = {
    **dict.fromkeys(("VIEWER", "ROLES/BIGQUERY.DATAVIEWER"), ("SELECT",)),
    **dict.fromkeys(("ALL", "ALL PRIVILEGES"), PRIVILEGES["TABLE"]),
}
_DATABASE_ROLE = re.compile(r'([\w$]+|"[^"]+")(\.([\w$]+|"[^"]+"))?')


@dataclass(frozen=True)
class Access:
    """`roles` has an account role for each grantee, and `policies` a policy for each name in the files."""

    roles: Mapping[str, Any]
    policies: Mapping[str, Any]
    is_from_bigquery: bool

    def grants(self, step: Settings) -> dict[str, list[Any]]:
        """On Snowflake, Starlake sends GRANT <role> TO DATABASE ROLE <grantee>, and passes over what fails."""
        grants: dict[str, list[Any]] = {}
        for entry in step.children("acl") if step.follows("acl") else ():
            role = entry.required("role")
            named = (" ".join(word.upper().split()) for word in role.split(","))
            privileges = [privilege for word in named for privilege in _SYNONYMS.get(word, (word,))]
            is_privilege = set(privileges) <= set(PRIVILEGES["TABLE"])
            for grantee in entry.texts("grants"):
                fix = f"pass roles={{{grantee!r}: 'ACCOUNT_ROLE'}}"
                if grantee in self.roles and is_privilege:
                    for privilege in privileges:
                        grants.setdefault(privilege.lower(), []).append(self.roles[grantee])
                elif grantee in self.roles:
                    entry.unsupported("role", f"is {role!r:.60}; write a table's privilege, such as SELECT")
                elif _DATABASE_ROLE.fullmatch(grantee):
                    step.unsupported("acl", f"{grantee!r} is a database role, and Piste grants to account roles; {fix}")
                else:
                    step.warn("acl", f"{grantee!r} gets nothing, as Starlake's GRANT to it fails on Snowflake; {fix}")
            entry.close("name")
        return grants

    def row_access(self, step: Settings) -> dict[Any, list[str]]:
        """The policy is given the columns that the predicates name, in their order."""
        policies: dict[Any, list[str]] = {}
        for rule in step.children("rls") if step.follows("rls") else ():
            if (name := rule.required("name")) not in self.policies:
                step.unsupported("rls", f"Piste makes no policy; make a row access policy, and {_pass(name)}")
                continue
            columns = policies.setdefault(self.policies[name], [])
            with rule.at("predicate"):
                found = (tree.find_all(exp.Column, bfs=False) for tree in parse(rule.text("predicate", "TRUE")))
                columns += [sql_name(column.name) for nodes in found for column in nodes]
            rule.close("grants description")
        if len(policies) > 1 or not all(policies.values()):
            step.unsupported("rls", "a table has one policy, on the columns in the predicates; give all names the same")
            return {}
        return {policy: list(dict.fromkeys(columns)) for policy, columns in policies.items()}

    def mask(self, attribute: Settings) -> Any:
        if not attribute.follows("accessPolicy"):
            return None
        if (name := attribute.text("accessPolicy")) in self.policies:
            return self.policies[name]
        fix = f"to mask it, make a masking policy, and {_pass(name)}"
        if self.is_from_bigquery:
            attribute.unsupported("accessPolicy", f"protects the column in BigQuery; {fix}")
        else:
            attribute.warn("accessPolicy", f"the column is NOT masked, as Starlake does that only in BigQuery; {fix}")
        return None


def _pass(name: str) -> str:
    return f"pass policies={{{name!r}: 'database.schema.policy'}}"
