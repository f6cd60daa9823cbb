"""The HTML of a page: the template, with the data, the styles and the scripts written into it."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from mdpkit.base.extras import import_optional
from mdpkit.pages.contents import Contents
from mdpkit.pages.headline import Headline
from mdpkit.pages.packing import packed
from mdpkit.pages.rule import RuleText

_ASSETS = files("mdpkit.pages") / "assets"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_PURPOSE = "an interactive page"


def check_libraries() -> None:
    """Raise `SpecError`, before any work is done, if a library that a page needs is missing."""
    for library in ("jinja2", "plotly"):
        import_optional(library, _PURPOSE)


def html_of(headline: Headline, rule: RuleText | None, contents: Contents | None) -> str:
    """A whole page. Without `contents` it has only its headline, and no script."""
    scripts = {}
    if contents is not None:
        plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
        scripts = {"data": packed(contents.data), "plotly": plotly, "script": _script()}
    html: str = _template().render(
        headline=headline,
        rule=rule,
        notes=contents.notes if contents else [],
        style=_asset("page.css") + _asset("controls.css"),
        **scripts,
    )
    return html


@cache
def _template() -> Any:
    jinja = import_optional("jinja2", _PURPOSE)
    environment = jinja.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(_asset("page.html"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _script() -> str:
    """`main.js` and all that it imports, as one module, since a page can load no other file.

    Each file comes after those that it imports. They share one scope, so their names must differ.
    """
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in texts:
            text = _asset(name)
            for imported in _IMPORT.findall(text):
                add(imported)
            texts[name] = _IMPORT.sub("", text)

    add("main.js")
    return "\n".join(texts.values())
