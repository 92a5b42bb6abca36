"""The examples in the manual run as they stand, and its generated pages are current."""

import inspect
import re
import shlex
from pathlib import Path

import pytest

import pipeline
from docs import generate

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(console|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def list_examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(list_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, command):
    namespace = {}
    for language, code in list_examples(page):
        if file_name := re.match(r"# (\S+\.(?:yaml|py))\n", code):
            Path(file_name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "console":
            for line in re.findall(r"^\$ spinsweep (.*)", code.replace("\\\n", ""), re.MULTILINE):
                exit_code, _, stderr = command(*shlex.split(line, comments=True))
                assert exit_code == 0, f"{line}: {stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    links = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_generated_pages_are_current():
    for page, text in generate.format_pages().items():
        assert page.read_text(encoding="utf-8") == text, "run `make docs`"


def test_every_setting_has_a_description():
    assert re.findall(r"^\| `(\S+)`.*\|  \|$", generate.format_settings_page(), re.MULTILINE) == []


def test_every_public_name_is_listed_and_documents_its_parameters():
    assert set(pipeline.__all__) <= set(dir(pipeline))
    for name, member, _ in generate.iterate_public_objects():
        docstring = inspect.getdoc(member)
        assert docstring, name
        parameters = re.findall(r"[(,] ?\**(\w+)(?==|,|\))", generate.format_signature("", member))
        assert [
            each for each in parameters if each.isidentifier() and each not in docstring
        ] == [], name
