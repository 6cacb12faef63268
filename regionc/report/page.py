"""An account as one HTML page that needs no other file. Users' text enters it only as JSON strings."""

import html
import json
from importlib.resources import files
from string import Template

from regionc.report.account import Account
from regionc.report.page_data import page_data

_SCRIPTS = (
    "dom.js",
    "plan.js",
    "names.js",
    "search.js",
    "graph.js",
    "timeline.js",
    "picture.js",
    "regions.js",
    "detail.js",
    "main.js",
)


def _asset(name: str) -> str:
    return files("regionc.report").joinpath(name).read_text(encoding="utf-8")


def page_of(account: Account, title: str = "") -> str:
    # With no "<" in it, no name can end the script element or open a comment.
    data = json.dumps(page_data(account, title), separators=(",", ":")).replace("<", "\\u003c")
    script = "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(style=_asset("page.css"), data=data, script=script)


def framed(page: str) -> str:
    """The page inside another, such as a notebook, whose styles and scripts it cannot reach."""
    style = "width:100%;height:860px;border:1px solid #8884;border-radius:8px"
    attributes = f'title="regionc explain" sandbox="allow-scripts" style="{style}"'
    return f'<iframe {attributes} srcdoc="{html.escape(page)}"></iframe>'
