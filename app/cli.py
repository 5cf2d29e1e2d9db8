"""The `shelfjudge` command. Commands import what they need when they run, so `--help` is quick."""

import io
import logging
import sys
from typing import Annotated, Any

import typer

from ..core.errors import ShelfjudgeError
from ..core.settings import Commands, load_defaults
from .commands import demo, evaluate, events, judge, label, prerank, ranker, reporting, serve, store

UNFINISHED, INTERRUPTED = 2, 130

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
app.command()(demo.demo)
app.command()(label.label)
app.command()(serve.serve)
app.command()(reporting.report)
app.command()(events.simulate)
app.add_typer(judge.app, name="judge")
app.add_typer(store.app, name="store")
app.add_typer(events.app, name="events")
app.add_typer(ranker.app, name="ranker")
app.add_typer(prerank.app, name="prerank")
app.add_typer(evaluate.app, name="eval")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("shelfjudge"))
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Graded relevance labels for product search.

    Any option can stand in shelfjudge.toml, or in a variable such as SHELFJUDGE_CATALOG.
    """
    context.default_map = load_defaults(_outline(context.command))


def _outline(command: Any) -> Commands:
    if hasattr(command, "commands"):
        return {name: _outline(inner) for name, inner in command.commands.items()}
    options = (param for param in command.params if param.param_type_name == "option")
    return {option.name: list if option.multiple else str for option in options}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character
    log = logging.getLogger("shelfjudge")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    logging.getLogger("stamina").setLevel(logging.ERROR)  # the client reports retries in words
    try:
        app(prog_name="shelfjudge")
    except (ShelfjudgeError, OSError) as error:
        log.error(f"Error: {error}")
        sys.exit(UNFINISHED)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            log.error("Stopped. The same command goes on from what was saved.")
        raise
