"""One HTML page that needs nothing else. Users' text reaches it only as JSON, which its script shows as text."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment

from piste.client.errors import ClientError
from piste.reports.drawing.drawing import Drawing
from piste.reports.drawing.labels import label
from piste.reports.drawing.page_data import page_data

MAX_STEPS = 5_000
MAX_EDGES = 20_000

_SCRIPTS = ("model", "lineage", "boxes", "canvas", "captions", "camera", "panel", "timeline", "main")


def page(drawing: Drawing) -> str:
    edges = sum(len(step.parents) for step in drawing.steps.values())
    if len(drawing.steps) > MAX_STEPS or edges > MAX_EDGES:
        raise ClientError(
            f"pipeline {drawing.pipeline!r} has {len(drawing.steps):,} steps and {edges:,} edges, and a page takes up "
            f"to {MAX_STEPS:,} and {MAX_EDGES:,}; use --format dot or json"
        )
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:"
    environment = Environment(autoescape=True, keep_trailing_newline=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.from_string(_asset("page.html"))
    data = page_data(drawing)
    return template.render(name=label(drawing.pipeline), policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return files("piste.reports.drawing").joinpath("assets", name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
