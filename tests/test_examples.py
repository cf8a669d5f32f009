"""The CI files, and every matrix.toml and command that the docs show."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
import typer.main
import yaml

from helpers import REPOSITORY, Project
from opmatrix.cli.app import app
from opmatrix.plan.config import CannSource, CellEntry, Config, Waiver
from opmatrix.plan.matrix import load_matrix

EXAMPLES = REPOSITORY / "examples"
PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
COMMANDS = typer.main.get_command(app).commands


def blocks(language, pages=PAGES):
    found = [
        (page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)) for page in pages
    ]
    return [
        pytest.param(text, id=f"{page.name}-{n}") for page, texts in found for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize("text", blocks("toml"))
def test_a_toml_example_is_a_valid_matrix(tmp_path, text):
    (tmp_path / "matrix.toml").write_text(text if "[[cell]]" in text else text + '[[cell]]\ntorch = "2.7.1"')
    assert load_matrix(tmp_path / "matrix.toml").cells


@pytest.mark.parametrize("page", [*PAGES, *sorted(EXAMPLES.iterdir())], ids=lambda page: page.name)
def test_every_command_shown_has_those_options(page):
    text = (
        page.read_text()
        .replace("nox -s matrix --", "opmatrix run")
        .replace("nox -s qualify --", "opmatrix run")
    )
    fenced = (
        "\n".join(re.findall(r"^```(?:sh|console)\n(.*?)^```", text, re.M | re.S))
        if page.suffix == ".md"
        else text
    )
    shown = re.findall(r"(?:^|run: |- |bin/|\$\()opmatrix ([a-z][^#>|&)\n]*)", fenced, re.M)
    for line in shown + re.findall(r"`opmatrix ([a-z][^`]*)`", text):
        name, *words = shlex.split(line.partition(" -- ")[0])
        known = {flag for parameter in COMMANDS[name].params for flag in parameter.opts} | {"--help"}
        assert {word.partition("=")[0] for word in words if word.startswith("-")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_key_command_and_option_is_documented():
    keys = {key for section in (Config, CellEntry, CannSource, Waiver) for key in section.model_fields}
    text = (REPOSITORY / "docs/configuration.md").read_text()
    assert [key for key in keys if not re.search(rf"[`\[]{key}\b", text)] == []
    visible = {name: command for name, command in COMMANDS.items() if not command.hidden}
    flags = {p.opts[0] for c in visible.values() for p in c.params if p.opts[0][0] == "-" and not p.hidden}
    text = (REPOSITORY / "docs/commands.md").read_text()
    assert [word for word in {*visible, *flags} if f"`{word}" not in text] == []


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_github_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", EXAMPLES / "github-actions.yml"], check=False).returncode == 0


def test_the_gitlab_plan_makes_a_job_for_each_cell_and_shard(tmp_path):
    project = Project(tmp_path, (REPOSITORY / "matrix.toml").read_text(), SHARDS="2")
    shutil.copy(EXAMPLES / "gitlab-cells.yml", tmp_path)
    _, *script = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["plan"]["script"]
    subprocess.run(["sh", "-ec", "\n".join(script)], cwd=tmp_path, env=project.environ, check=True)
    jobs = yaml.safe_load((tmp_path / "pipeline.yml").read_text())["cell"]["parallel"]["matrix"]
    assert jobs == json.loads(project.run("jobs", "--shards", "2"))
    assert [(job["cann_tag"], job["shard"]) for job in jobs] == [
        (cann, f"{n}/2") for cann in ("8.5.0", "9.0.0", "9.1.0") for n in (1, 2)
    ]
    used = set(re.findall(r"matrix\.(?!toml|md)(\w+)", (EXAMPLES / "github-actions.yml").read_text()))
    assert used <= jobs[0].keys()


def test_the_first_operators_of_the_manual_pass(tmp_path):
    project = Project(tmp_path, 'modes = ["eager", "backward"]\n[[cell]]\ntorch = "2.10.0"')
    project.write("suite/ops_mine.py", blocks("python", [REPOSITORY / "docs/operators.md"])[0].values[0])
    project.run("run")
    assert {(case.partition("/")[0], status) for case, status in project.statuses().items()} == {
        ("distance", "pass"),
        ("gram", "pass"),
    }
