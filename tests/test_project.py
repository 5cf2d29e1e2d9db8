import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["core", "eval", "labeling", "ranker", "prerank", "app"]


def imported_by(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stderr.split()}


def test_a_folder_imports_only_from_those_below_it():
    seen = set()
    for layer in LAYERS:
        for file in (ROOT / layer).rglob("*.py"):
            depth = len(file.relative_to(ROOT).parts)
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.ImportFrom) and node.level == depth:
                    seen.add((layer, (node.module or node.names[0].name).partition(".")[0]))
                assert not isinstance(node, ast.ImportFrom) or "shelfjudge" not in (
                    node.module or ""
                )
    assert ("labeling", "core") in seen
    assert ("prerank", "ranker") not in seen
    assert all(LAYERS.index(user) > LAYERS.index(used) for user, used in seen)


def test_help_imports_nothing_heavy():
    modules = imported_by(
        "from shelfjudge.app.cli import main; sys.argv[1:] = ['label', '--help']; main()"
    )
    assert not modules & {"torch", "numpy", "polars", "sqlalchemy", "transformers"}


def test_the_engines_need_no_table_or_database_library():
    assert not imported_by("import shelfjudge.labeling.engines.lora") & {"polars", "sqlalchemy"}


def test_options_come_from_settings_then_variables_then_flags(cli, shop, encoder, monkeypatch):
    settings = f"catalog = '{shop.catalog}'\nstore = 'top.db'\n"
    settings += f"[label]\njudge = '{encoder}'\nstore = 'table.db'\n"
    Path("shelfjudge.toml").write_text(settings)
    assert "table.db" in cli("label", shop.judgments).out
    assert "top.db" in cli("store", "status", status=2).err
    monkeypatch.setenv("SHELFJUDGE_STORE", "variable.db")
    assert "variable.db" in cli("store", "status", status=2).err
    assert "flag.db" in cli("store", "status", "--store", "flag.db", status=2).err
    Path("shelfjudge.toml").write_text("catalogue = 'x'")
    assert "Did you mean catalog?" in cli("store", "status", status=2).err


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_labels_outside_the_checkout(source, shop, encoder, tmp_path):
    copy, pip = tmp_path / "source", [sys.executable, "-m", "pip", "--quiet"]
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, copy / layer)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", copy], check=True)
        target = next(Path().glob("*.whl"))
    else:
        for words in ("init -q", "add .", "-c user.name=test -c user.email=test commit -qm test"):
            subprocess.run(["git", *words.split()], cwd=copy, check=True)
        target = f"git+{copy.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", target], check=True)
    # -S leaves out the editable install's import hook, so only the new copy can be found.
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(["site", *libraries])}
    words = [
        "label",
        shop.judgments,
        "--catalog",
        shop.catalog,
        "--judge",
        encoder,
        "--out",
        "out.csv",
    ]
    subprocess.run([sys.executable, "-S", "site/bin/shelfjudge", *words], env=variables, check=True)
    assert len(Path("out.csv").read_text().splitlines()) == 321
    assert Path("site/shelfjudge/app/report/page.html").exists()
