"""Reading a YAML file into a typed object, with the file and line of whatever is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
import yaml
from pydantic_core import ErrorDetails

from dlmarks.errors import DlmarksError, suggestion

MAX_BYTES = 1_000_000
MAX_NODES = 100_000
MAX_DEPTH = 60

Location = Sequence[str | int]
# Names become parts of file names and image tags.
NAME_PATTERN = r"^[a-z0-9]+([._-][a-z0-9]+)*$"
Name = Annotated[str, pydantic.Field(pattern=NAME_PATTERN, max_length=80)]
Count = Annotated[int, pydantic.Field(gt=0)]


class Schema(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


SchemaT = TypeVar("SchemaT", bound=Schema)


@dataclass(frozen=True)
class YamlFile:
    """Scalars stay text until the schema types them, so `3.10` is a version and `1e-3` a number."""

    path: Path
    root: yaml.Node

    @classmethod
    def read(cls, path: Path, *, is_shipped: bool = False) -> "YamlFile":
        # libyaml is ten times as fast, but it crashes on a file that is nested too deeply.
        loader = yaml.CSafeLoader if is_shipped and yaml.__with_libyaml__ else yaml.SafeLoader
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise DlmarksError(f"cannot read {path}: {error.strerror}") from error
        if len(content) > MAX_BYTES:
            raise DlmarksError(f"{path}: larger than the limit of {MAX_BYTES} bytes")
        try:
            root = yaml.compose(content, Loader=loader)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(path, error, content) from error
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise DlmarksError(
                f"{path}:{line}: not readable as text: {error.reason}", fix="save it as UTF-8"
            ) from error
        except RecursionError as error:
            raise DlmarksError(f"{path}: nested more than {MAX_DEPTH} deep") from error
        if root is None:
            raise DlmarksError(f"{path}:1: the file is empty")
        return cls(path, root)

    def parse(self, schema: type[SchemaT], **defaults: object) -> SchemaT:
        data = self._plain(self.root, 0, iter(range(MAX_NODES)))
        if not isinstance(data, dict):
            raise self.error((), "expected lines of the form `key: value`")
        while True:
            try:
                return schema.model_validate(defaults | data)
            except pydantic.ValidationError as error:
                if not sum(_lowers_a_word(data, found) for found in error.errors()):
                    # A misspelt key also shows as a missing one; the misspelling is the cause.
                    first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
                    raise self._schema_error(schema, first) from error

    def error(self, location: Location, problem: str, fix: str | None = None) -> DlmarksError:
        node = marked = self.root
        for step in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                if step < len(node.value):
                    node = marked = node.value[step]
            elif isinstance(node, yaml.MappingNode):
                marked, node = next((e for e in node.value if e[0].value == step), (marked, node))
        return self._error_at(marked, problem, fix)

    def _error_at(self, node: yaml.Node, problem: str, fix: str | None = None) -> DlmarksError:
        return DlmarksError(f"{self.path}:{node.start_mark.line + 1}: {problem}", fix=fix)

    def _plain(self, node: yaml.Node, depth: int, allowance: Iterator[int]) -> object:
        if depth > MAX_DEPTH or next(allowance, None) is None:
            raise self._error_at(
                node, f"expands to more than {MAX_NODES} values or {MAX_DEPTH} levels"
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, depth + 1, allowance) for item in node.value]
        inherited: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value_node in node.value:
            value = self._plain(value_node, depth + 1, allowance)
            if not isinstance(key, yaml.ScalarNode):
                raise self._error_at(key, "a key must be a plain word")
            if key.tag.endswith(":merge"):
                for merged in value if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise self._error_at(key, "`<<` needs a mapping to merge")
                    inherited = merged | inherited
            elif key.value in own:
                raise self._error_at(key, f"the key '{key.value}' is given twice")
            else:
                own[key.value] = value
        return inherited | own

    def _schema_error(self, schema: type[Schema], found: ErrorDetails) -> DlmarksError:
        location, context = found["loc"], found.get("ctx", {})
        key = next((step for step in reversed(location) if isinstance(step, str)), "")
        problem, fix = f"{key}: " if key else "", None
        match found["type"]:
            case "extra_forbidden":
                problem, fix = f"unknown key '{key}'", suggestion(key, _keys_of(schema, location))
            case "missing" if isinstance(location[-1], str):
                problem = f"the key '{key}' is missing"
            case "union_tag_not_found":
                problem = f"the key {context['discriminator']} is missing"
            case "union_tag_invalid":
                problem = f"unknown type '{context['tag']}'"
                fix = suggestion(context["tag"], _quoted_words(context["expected_tags"]))
            case "literal_error":
                problem += f"unknown value '{found['input']}'"
                fix = suggestion(str(found["input"]), _quoted_words(context["expected"]))
            case "string_pattern_mismatch" if context["pattern"] == NAME_PATTERN:
                problem += f"'{found['input']}' cannot serve as a name"
                fix = "give a `name:` of lower-case letters and digits, joined by - . or _"
            case "value_error":
                problem += str(context["error"])
            case _:
                given = found["input"]
                message = found["msg"].replace("tuple", "list")
                problem += message[0].lower() + message[1:]
                problem += f" (found '{given}')" if isinstance(given, str) else ""
        return self.error(location, problem, fix)


def _lowers_a_word(data: Any, found: ErrorDetails) -> bool:
    """Mends a word of the schema's own, such as ReLU. The user's texts keep their case."""
    context = found.get("ctx", {})
    if found["type"] not in ("literal_error", "union_tag_invalid"):
        return False
    given = str(context.get("tag", found["input"]))
    words = _quoted_words(context.get("expected_tags") or context["expected"])
    if given in words or given.lower() not in words:
        return False
    for step in (*found["loc"], *_quoted_words(context.get("discriminator", ""))):
        # A location also names the type that was chosen, which is no key.
        if isinstance(data, list) and isinstance(step, str):
            continue
        inner = data[int(step)] if isinstance(data, list) else data.get(step)
        if inner == given:
            data[step] = given.lower()
            return True
        data = inner if isinstance(inner, dict | list) else data
    return False


def _syntax_error(path: Path, error: yaml.MarkedYAMLError, content: bytes) -> DlmarksError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = error.context
    if cause and error.context_mark:
        cause += f" that starts on line {error.context_mark.line + 1}"
    fix = None
    before, no_break_space, _ = content.partition(":\N{NO-BREAK SPACE}".encode())
    if "'\\t'" in str(error.problem):
        fix = "indent with spaces, not tabs"
    elif "'`'" in str(error.problem):
        fix = "remove the lines with ``` that came from Markdown, or put the value in quotes"
    elif no_break_space:
        fix = f"line {len(before.splitlines())} has a no-break space; type a plain one there"
    return DlmarksError(f"{path}:{line}: broken YAML: {error.problem}", cause=cause, fix=fix)


def _quoted_words(text: str) -> list[str]:
    return text.split("'")[1::2]


def _keys_of(schema: type[Schema], location: Location) -> list[str]:
    """The keys allowed beside the last step of `location`, read from the JSON Schema."""
    document = schema.model_json_schema()

    def resolved(part: dict[str, Any]) -> dict[str, Any]:
        if "anyOf" in part:
            return resolved(part["anyOf"][0])
        return document["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part

    part = resolved(document)
    for step in location[:-1]:
        if isinstance(step, int):
            part = resolved(part["items"])
        elif "discriminator" in part:
            part = resolved({"$ref": part["discriminator"]["mapping"][step]})
        else:
            part = resolved(part["properties"][step])
    return list(part["properties"])
