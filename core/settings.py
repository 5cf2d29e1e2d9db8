"""Defaults for options, from `shelfjudge.toml` and `SHELFJUDGE_*` variables."""

import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .errors import InputError

SETTINGS_FILE = "shelfjudge.toml"

# A group maps its commands to their own; a command maps its options to `list` or `str`.
Commands = Mapping[str, "Commands | type"]


def load_defaults(commands: Commands) -> dict[str, Any]:
    """Each command's defaults. A variable beats the file, and a command's table beats the top."""
    path = Path(SETTINGS_FILE)
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{SETTINGS_FILE} is not valid TOML: {error}") from None
    return _resolve(commands, settings, {})


def _resolve(commands: Commands, table: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    here = {key.replace("-", "_"): v for key, v in table.items() if not isinstance(v, dict)}
    tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    groups = {name for name, inner in commands.items() if isinstance(inner, Mapping)}
    for keys, known in ((here, _options(commands)), (tables, groups)):
        for key in sorted(keys.keys() - known):
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(key, known, 1))
            raise InputError(f"{SETTINGS_FILE}: unknown setting {key!r}.{hint}")
    values, defaults = above | here, {}
    for name, inner in commands.items():
        if isinstance(inner, Mapping):
            defaults[name] = _resolve(inner, tables.get(name, {}), values)
        elif variable := os.environ.get(f"SHELFJUDGE_{name.upper()}"):
            defaults[name] = variable.split(",") if inner is list else variable
        elif name in values:
            items = values[name] if isinstance(values[name], list) else [values[name]]
            defaults[name] = items if inner is list else ",".join(map(str, items))
    return defaults


def _options(commands: Commands) -> set[str]:
    inside = (_options(c) if isinstance(c, Mapping) else {name} for name, c in commands.items())
    return set().union(*inside)
