"""What a platform is made from."""

import base64
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pulumi import Output
from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf

from piste.declare.model import Model, Several, declaration
from piste.declare.secrets import converted
from piste.sql.quoting import parse_name

SIZES = ("XSMALL", "SMALL", "MEDIUM", "LARGE", "XLARGE", "XXLARGE", "XXXLARGE", "X4LARGE", "X5LARGE", "X6LARGE")
MAX_KEY_BYTES = 65_536

_Pending = InstanceOf[Output]  # type: ignore[type-arg]
_MIN_KEY_BITS = 2048
_LONGEST_NAME = 240  # Snowflake takes 255 characters, and a role's name has a suffix
_ROLE_ARN = re.compile(r"arn:aws(-[a-z-]+)?:iam::\d{12}:role/\S+")
_LOCATION = re.compile(r"\*|s3(gov|china)?://[^/\s]+(/.*)?")
_EXTERNAL_ID = re.compile(r"[\w+=,.@:/-]{2,1224}", re.ASCII)


def account_name(text: str) -> str:
    """The stored name of something outside a schema, within what pulumi-snowflake can address."""
    parts = parse_name(text)
    if len(parts) != 1 or re.search(r'[.|"()]', parts[0]):
        raise ValueError(f'{text!r} has one of . | " ( ) in it, which pulumi-snowflake does not take in a name')
    return parts[0]


def public_key_line(key: object) -> str:
    """An RSA public key as Snowflake takes it. No error shows the text, which may be the private key."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

    text = _key_text(key)
    fix = "give what `openssl rsa -in key.p8 -pubout` prints, as text or as a Path"
    if "PRIVATE KEY" in text:
        raise ValueError(f"this is a private key, which must stay with its user; {fix}")
    try:
        loaded = serialization.load_der_public_key(base64.b64decode(re.sub(r"-----[A-Z ]+-----|\ufeff", "", text)))
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError(f"this is not a public key in PEM; {fix}") from None
    if not isinstance(loaded, RSAPublicKey) or loaded.key_size < _MIN_KEY_BITS:
        raise ValueError(f"Snowflake takes RSA keys of {_MIN_KEY_BITS} bits or more; make one with `openssl genrsa`")
    der = loaded.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return base64.b64encode(der).decode()


def _key_text(key: object) -> str:
    if isinstance(key, str):
        return key
    if not isinstance(key, Path):
        raise ValueError(f"give text or a Path, not {type(key).__name__}")
    try:
        with key.open(encoding="utf-8-sig") as file:
            return file.read(MAX_KEY_BYTES)
    except OSError as error:
        raise ValueError(f"cannot read {key}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{key} is not UTF-8 text; save the key as PEM in UTF-8") from None


def _key(key: object) -> object:
    return (
        converted(key, public_key_line, "an RSA public key in PEM") if isinstance(key, Output) else public_key_line(key)
    )


def _matching(pattern: re.Pattern[str], wanted: str) -> AfterValidator:
    def check(value: object) -> object:
        if isinstance(value, str) and not pattern.fullmatch(value):
            raise ValueError(f"{value!r} is not {wanted}")
        return value

    return AfterValidator(check)


def warehouse_size(text: str) -> str:
    size = text.upper().replace("-", "")
    size = {"2XLARGE": "XXLARGE", "3XLARGE": "XXXLARGE"}.get(size) or re.sub(r"^([456])X", r"X\1", size)
    if size not in SIZES:
        raise ValueError(f"{text!r} is not a size; choose from {', '.join(SIZES).lower()}")
    return size


def _whole_seconds(idle: timedelta) -> timedelta:
    if idle < timedelta(seconds=1) or idle.microseconds:
        raise ValueError(f"give whole seconds, and at least one, not {idle.total_seconds():g}")
    return idle


def _one_by_one(value: object) -> object:
    """An output is one location. Iterating over it would fail."""
    return (value,) if isinstance(value, Output) else value


def _existing(name: object) -> object:
    if isinstance(name, str):
        account_name(name)
    return name


def _schema_name(name: str) -> str:
    if len(parse_name(name)) != 1:
        raise ValueError(f"{name!r} has several parts; name a schema of the platform's database, such as 'mart'")
    return name


def _platform_name(name: str) -> str:
    if not re.fullmatch(rf"[A-Za-z_][\w$-]{{0,{_LONGEST_NAME - 1}}}", name, re.ASCII):
        raise ValueError(f"use up to {_LONGEST_NAME} letters, digits, _ and -, and begin with a letter")
    return name


@declaration
class Warehouse:
    """A warehouse that resumes on demand, and suspends after `auto_suspend` without work.

    Generation 2 costs more an hour, and comes with query acceleration, billed apart, unless you turn that off.
    """

    size: Annotated[str, AfterValidator(warehouse_size)] = "XSMALL"
    auto_suspend: Annotated[timedelta, AfterValidator(_whole_seconds)] = timedelta(minutes=1)
    generation: Literal[1, 2] = 1
    query_acceleration: bool | None = None


class ServiceUser(Model):
    """A user that logs in with a key pair and holds one of the platform's roles. A second key lets you rotate."""

    public_key: Annotated[Any, AfterValidator(_key)]
    second_public_key: Annotated[Any, AfterValidator(lambda key: None if key is None else _key(key))] = None
    role: Literal["deployer", "runner", "reader"] = "deployer"


_Location = Annotated[str | _Pending, _matching(_LOCATION, "a place in S3; write it as 's3://bucket/prefix/'")]


@declaration
class S3Access:
    """A storage integration that reaches `locations` through an IAM role."""

    role_arn: Annotated[str | _Pending, _matching(_ROLE_ARN, "a role's ARN, as arn:aws:iam::123456789012:role/name")]
    locations: Annotated[Several[_Location], Field(min_length=1), BeforeValidator(_one_by_one)]
    external_id: Annotated[
        str | _Pending | None, _matching(_EXTERNAL_ID, "an external id: 2 to 1,224 letters, digits and +=,.@:/-")
    ] = None


_Existing = Annotated[str | _Pending | None, AfterValidator(_existing)]


class Platform(Model):
    name: Annotated[str, AfterValidator(_platform_name)]
    database: _Existing
    warehouse: Annotated[str | _Pending | InstanceOf[Warehouse], AfterValidator(_existing)]
    deployer: _Existing
    deployer_roles: Several[Annotated[str, AfterValidator(account_name)]] = ()
    runner: _Existing
    reader: _Existing
    reader_schemas: Several[Annotated[str, AfterValidator(_schema_name)]] | None = None
    admin_role: _Existing
    serverless: bool
    service_user: InstanceOf[ServiceUser] | None
    storage: InstanceOf[S3Access] | None
    allow_data_loss: bool
    adopt: bool
    allow_clones: bool | Literal["with files"] = False
    is_clone: bool = False

    def model_post_init(self, context: Any, /) -> None:
        if all(given is not None for given in (self.reader_schemas, self.reader, self.database)):
            # Other stacks may rely on that role's grants there, and ending the limit would show it rejected values.
            raise ValueError(
                "reader_schemas= cannot limit an existing role in an existing database; "
                "leave out reader=, and grant the platform's own reader to that role"
            )
        taken = [name for name in ("database", "deployer", "adopt") if getattr(self, name) not in (None, False)]
        if self.is_clone and taken:
            raise ValueError(f"a clone has a new database and a new deployer, which go with it; leave {taken[0]}= out")

    def stored_name(self, suffix: str = "") -> str:
        return self.name.upper().replace("-", "_") + (suffix and f"_{suffix.upper()}")
