"""The commands that check, convert and hand out the files of models."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from mdpkit.base.batches import Batch
from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS
from mdpkit.base.output import as_json, replacing
from mdpkit.base.text import listing, quote, suggest
from mdpkit.cli.options import (
    ModelOptions,
    with_groups,
)
from mdpkit.cli.output import Format, Output, check_target
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.streams import say
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.readers.bundled import bundled_specs
from mdpkit.readers.files import parse, read_source
from mdpkit.report.grid import write_grid
from mdpkit.report.records import settings_of
from mdpkit.writers.registry import WRITERS

_CONVERT_HELP = f"Ending in one of {', '.join(WRITERS)}."


@with_groups
def check(*, model: ModelOptions, output: Output) -> None:
    """Validate and compile a spec. Show its sizes, and what looks unintended."""
    from mdpkit.report.check import inspect, write_inspection

    output = output.checked()

    def work(activity: Activity) -> tuple[MDP | POMDP, dict[str, Any]]:
        loaded = model.load_any(warn=False)
        activity.text = "checking"
        return loaded, inspect(loaded)

    loaded, facts = run_with_progress(work)
    mdp = loaded.mdp if isinstance(loaded, POMDP) else loaded
    if output.has_rows:
        output.write_rows([Batch.of([facts])])
    elif output.format == Format.JSON:
        output.write(lambda out: out.write(as_json(facts | settings_of(mdp)) + "\n"))
    else:
        output.write(partial(write_inspection, loaded, facts))


@with_groups
def convert(
    *,
    model: ModelOptions,
    path: Annotated[Path, typer.Argument(metavar="OUT", help=_CONVERT_HELP)],
) -> None:
    """Write a model in another format, and say what that cannot hold."""
    from mdpkit.writers.convert import convert as write

    check_target(path)
    for note in run_with_progress(lambda _: write(model.source, model.overrides(), path)):
        say(note)


def schema(
    path: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to a file.")
    ] = None,
) -> None:
    """Print the JSON Schema of a spec, for editors."""
    from mdpkit.readers.spec.schema import json_schema

    with Output(Format.JSON, path).checked().opened() as out:
        out.write(json.dumps(json_schema(), indent=2) + "\n")


def examples(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The spec to print.")] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Copy it there, with its data."),
    ] = None,
) -> None:
    """List the bundled specs, or print or copy one."""
    specs = bundled_specs()
    if name is not None and name.removesuffix(".toml") not in specs:
        raise input_error(f"there is no bundled spec {quote(name)}", remedy=suggest(name, specs))
    if name is None:
        if folder is not None:
            raise input_error("-o needs the name of a spec")
        with Output(Format.TABLE).opened() as out:
            write_grid([(key, _keys_of(path)["description"]) for key, path in specs.items()], out)
        return
    spec = specs[name.removesuffix(".toml")]
    tables = _keys_of(spec).get("data", {}).values()
    data = [table if isinstance(table, str) else table["file"] for table in tables]
    if folder is not None:
        _copy([spec, *map(spec.with_name, data)], folder)
        return
    with Output(Format.TABLE).opened() as out:
        out.write(spec.read_text(encoding="utf-8"))
    if data:
        say(f"It reads {listing(data)}. Copy it with its data: mdpkit examples {name} -o .")


def _keys_of(spec: Path) -> dict[str, Any]:
    return parse(read_source(spec, DEFAULT_LIMITS), DEFAULT_LIMITS)


def _copy(files: list[Path], folder: Path) -> None:
    """Copy text files into a folder, unless one of them would replace a file there."""
    for file in files:
        check_target(folder / file.name)
        if (folder / file.name).exists():
            raise input_error(f"{folder / file.name} exists", remedy="Choose another folder.")
    for file in files:
        with replacing(folder / file.name) as out:
            out.write(file.read_text(encoding="utf-8"))
    say(f"Wrote {listing(folder / file.name for file in files)}.")
