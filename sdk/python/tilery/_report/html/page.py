"""One file that holds a page's text, style, scripts and data, and may fetch nothing."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

import jinja2
from plotly.offline import get_plotlyjs

from tilery._native import module_label
from tilery._report import formatting
from tilery._report.html.plots import bound_colour


def _asset(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _policy(scripts: list[str]) -> str:
    """Only these scripts run. Plotly styles its elements inline, and saves images from blobs."""
    digests = [base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts]
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'"
    )


def render(template: str, **values: object) -> str:
    """Every value is escaped, unless the template says otherwise."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    spellings = (formatting.amount, formatting.counted, formatting.share)
    environment.filters |= {spell.__name__: spell for spell in (*spellings, bound_colour)}
    environment.filters["module"] = module_label
    # A browser takes the digest after it has made every end of line a line feed.
    scripts = ["\n".join(text.split("\r\n")) for text in (get_plotlyjs(), _asset("page.js"))]
    page = environment.get_template(template).render(
        policy=_policy(scripts), scripts=scripts, style=_asset("page.css"), **values
    )
    return formatting.as_utf8(page)
