"""Write docs/api.md from the docstrings, and docs/settings.md from the settings classes and conf/.

Run `make docs` after changing either. A test fails while the pages are out of date.
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

import pipeline
from pipeline.core import registry
from pipeline.core.settings import ParameterScope, Settings

DOCS_DIRECTORY = Path(__file__).parent
_SECTION = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)
_LIST_SECTIONS = "Parameters", "Returns", "Yields", "Raises", "Attributes"
_COMMENTED_KEY = re.compile(r"^( *)(\w+):[^#\n]*(?:# (.*))?$", re.MULTILINE)
#: By config group: its heading, and the prefix of its keys.
_GROUPS = {
    "study": ("Kinds of study", ""),
    "model": ("Models", "model."),
    "sampler": ("Samplers", "sampler."),
    "tally": ("Accumulators", "tallies.{name}."),
    "stage": ("Stages", "stages.{name}."),
    "learning": ("Learning rules", "learning."),
    "cluster": ("Clusters", "cluster."),
}
_SETTINGS_INTRODUCTION = """# Settings

Every config key, with its default. [Configuration](configuration.md) says how to set them.
A key that is marked *physics* is part of a point's identity, and can be an axis under `grid`.
`docs/generate.py` writes this page.
"""


def format_docstring(docstring: str) -> str:
    """NumPy style as Markdown."""
    summary, *parts = _SECTION.split(docstring)
    blocks = [summary.strip()]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title in _LIST_SECTIONS:
            items = (item.partition("\n") for item in re.split(r"\n(?=\S)", body.strip()))
            body = "\n".join(
                f"- `{head}` {' '.join(text.split())}".strip() for head, _, text in items
            )
        elif title == "Examples":
            body = f"```pycon\n{body.strip()}\n```"
        blocks.append(f"**{title}**\n\n{body.strip()}")
    return "\n\n".join(blocks)


def format_signature(name: str, member: Any) -> str:
    """Without annotations, since the docstring gives the types."""
    if not callable(member) or (
        inspect.isclass(member) and issubclass(member, Exception | Settings)
    ):
        return name
    signature = inspect.signature(member, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def iterate_public_objects(module: ModuleType = pipeline) -> Iterator[tuple[str, Any, int]]:
    """The dotted name, the object and the heading level of everything that users can call."""
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if isinstance(value, ModuleType):
            yield from iterate_public_objects(value)
            continue
        yield f"{module.__name__}.{name}", value, 2
        for attribute in sorted(dir(value)) if inspect.isclass(value) else ():
            owner = next((cls for cls in value.__mro__ if attribute in vars(cls)), object)
            is_ours = owner.__module__.startswith("pipeline.") and not attribute.startswith("_")
            if is_ours and hasattr(vars(owner)[attribute], "__get__"):
                yield f"{name}.{attribute}", getattr(value, attribute), 3


def format_api_page() -> str:
    blocks = ["# Python API\n\nEvery public name. `docs/generate.py` writes this page."]
    for name, member, level in iterate_public_objects():
        heading = f"{'#' * level} `{format_signature(name, member)}`"
        blocks += [heading, format_docstring(inspect.getdoc(member) or "")]
    return "\n\n".join(blocks) + "\n"


def read_comments(path: Path) -> dict[str, str]:
    """The comment on each key's line, by dotted name."""
    comments, parent = {}, ""
    for indent, key, comment in _COMMENTED_KEY.findall(path.read_text(encoding="utf-8")):
        parent = parent if indent else key
        comments[f"{parent}.{key}" if indent else key] = comment
    return comments


def iterate_defaults(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from iterate_defaults(value, f"{prefix}{key}.")
        elif key not in ("defaults", "name", "study"):
            yield prefix + key, value


def format_table(path: Path, cls: Any, prefix: str, shared_comments: dict[str, str]) -> str:
    """A key without a comment takes that of the same key in `shared_comments`."""
    comments = shared_comments | {key: text for key, text in read_comments(path).items() if text}
    rows = []
    for key, value in iterate_defaults(registry.strip_metadata(yaml.safe_load(path.read_bytes()))):
        metadata = cls.model_fields[key.partition(".")[0]].metadata
        scopes = {item for item in metadata if isinstance(item, ParameterScope)}
        is_physics = prefix.startswith(("model", "sampler", "learning")) or not prefix
        mark = " *physics*" * (is_physics and scopes <= {ParameterScope.IDENTITY})
        default = yaml.safe_dump([value], default_flow_style=True, width=200).strip()[1:-1]
        meaning = comments.get(key, "").replace("|", r"\|")
        rows.append(f"| `{prefix}{key}`{mark} | `{default}` | {meaning} |")
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""


def format_settings_page() -> str:
    root = registry.get_resource_directory("conf")
    common = format_table(
        root / "config.yaml", registry.resolve_target("study", "equilibrium"), "", {}
    )
    blocks = [_SETTINGS_INTRODUCTION.strip(), "## Every study", common]
    for group, (title, prefix) in _GROUPS.items():
        paths = [root / group / f"{name}.yaml" for name in registry.load_options(group)]
        shared = {
            k: text for path in paths[::-1] for k, text in read_comments(path).items() if text
        }
        shared = {} if group in ("study", "tally", "stage") else shared
        blocks.append(f"## {title}")
        for path in paths:
            cls = registry.resolve_target(group, path.stem)
            table = format_table(path, cls, prefix.format(name=path.stem), shared)
            blocks += [f"### `{path.stem}`", table or "It has no settings."]
    return "\n\n".join(blocks) + "\n"


def format_pages() -> dict[Path, str]:
    return {
        DOCS_DIRECTORY / "api.md": format_api_page(),
        DOCS_DIRECTORY / "settings.md": format_settings_page(),
    }


if __name__ == "__main__":
    for page, text in format_pages().items():
        page.write_text(text, encoding="utf-8")
