"""The docs' examples run, their links lead somewhere, and the reference names what there is."""

import doctest
import inspect
import re
import shlex
import tomllib
from importlib import import_module
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import volseg
from volseg.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(group=main, words=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


def try_command(arguments):
    """Check a command's options, and run it unless it needs the reader's own scan or opens the viewer."""
    flags = {flag for word in arguments for flag in re.findall(r"^\[?(--?[a-z][\w-]*)", word)}
    if flags & {"--help", "--version"}:
        return
    ((words, command),) = (item for item in commands() if item[0] == tuple(arguments[: len(item[0])]))
    assert flags <= {flag for option in command.params for flag in option.opts + option.secondary_opts}
    scan = arguments[len(words)] if any(isinstance(param, click.Argument) for param in command.params) else "."
    opens_viewer = words == ("render",) and not flags & {"-o", "--slices", "--diagnostic"}
    if (scan.startswith("sample:") or Path(scan).exists()) and not opens_viewer:
        small = ["--size", "320x240"] if words == ("render",) else []
        result = CliRunner().invoke(main, [*arguments, *small], catch_exceptions=False)
        assert result.exit_code == 0, result.output


@each_page
@pytest.mark.slow
def test_examples_run_in_order(page, opengl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback names the page's line
            exec(compile(lines_before + code, str(page), "exec"), namespace)
        elif language in ("sh", "bash"):
            for line in re.findall(r"^volseg (.*)", code.replace("\\\n", " "), re.MULTILINE):
                try_command(shlex.split(line, comments=True))


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    return [link for link in re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose(page)) if "://" not in link]


@each_page
def test_links_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], link


def test_every_picture_is_shown():
    shown = {(page.parent / link).resolve() for page in PAGES for link in links(page)}
    assert set((ROOT / "docs/images").resolve().iterdir()) <= shown


def modules_with_examples():
    for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items():
        for file in sorted((ROOT / folder).rglob("*.py")):
            if ">>> " in file.read_text(encoding="utf-8"):
                yield ".".join([package, *file.relative_to(ROOT / folder).with_suffix("").parts])


@pytest.mark.parametrize("module", list(modules_with_examples()))
@pytest.mark.slow
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted and not failed


def row(start):
    (found,) = re.findall(rf"^\| {start}\b.*", REFERENCE, re.MULTILINE)
    return found


@pytest.mark.parametrize(("words", "command"), list(commands()))
def test_the_reference_lists_each_commands_options(words, command):
    own = row(f"`volseg {' '.join(words)}")
    groups = re.findall(r"[A-Z]\w+", own.split("|")[3])
    listed = re.findall(r"`(--[\w-]+)`", own + "".join(map(row, groups)))
    options = [option for option in command.params if isinstance(option, click.Option)]
    assert sorted(listed) == sorted(next(flag for flag in option.opts if flag[1] == "-") for option in options)


@pytest.mark.parametrize("name", volseg.__all__)
def test_the_reference_follows_the_api(name):
    public = getattr(volseg, name)
    if inspect.isfunction(public):
        listed = re.search(rf"`{name}\((.*?)\)`", REFERENCE)[1]
        assert re.findall(r"\w+", listed) == list(inspect.signature(public).parameters)
    else:
        assert re.search(rf"`{name}\b|### {name}\n", REFERENCE)


def test_the_members_in_the_reference_exist(three_beads):
    result = volseg.segment(three_beads)
    for owner in (result, result.volume, result.grid, volseg.LabelMap(result.labels, result.grid)):
        section = REFERENCE.split(f"### {type(owner).__name__}\n")[1].split("\n#")[0]
        members = re.findall(r"`\.(\w+)", section)
        assert members and [member for member in members if not hasattr(owner, member)] == []


def test_the_extras_are_listed():
    table = (ROOT / "docs/install.md").read_text(encoding="utf-8").split("\n## ")[1]
    assert set(re.findall(r"^\| `(.*?)`", table, re.MULTILINE)) == set(PROJECT["project"]["optional-dependencies"])


def test_the_citation_has_the_version():
    assert f"\nversion: {volseg.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
