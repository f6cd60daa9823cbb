"""The typer app, put together from its commands.

A command is a function of the same name, whose docstring is its help text.
"""

from importlib import import_module
from typing import Annotated

import typer

from mdpkit.base.version import __version__

_MODULE_OF_COMMAND = {
    "solve": "commands",
    "evaluate": "commands",
    "frontier": "trade_offs",
    "explain": "explaining",
    "check": "files",
    "simulate": "simulating",
    "learn": "learning",
    "graph": "drawing",
    "plot": "drawing",
    "explore": "exploring",
    "sweep": "sweeping",
    "estimate": "estimating",
    "convert": "files",
    "schema": "files",
    "examples": "files",
}
"""The module of `mdpkit.cli` that defines each command, in the order that the help lists them."""


def app_for(command: str) -> typer.Typer:
    """Return an app with only this command, which starts sooner, or with all if it is unknown."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_global_options)
    names = [command] if command in _MODULE_OF_COMMAND else list(_MODULE_OF_COMMAND)
    for name in names:
        module = import_module(f"mdpkit.cli.{_MODULE_OF_COMMAND[name]}")
        app.command()(getattr(module, name))
    return app


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"mdpkit {__version__}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """State a Markov decision process in TOML or JSON, and solve it with a proven error bound."""
