"""A team as data, and its file. A plan names its members but cannot call them."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import Field, InstanceOf, field_validator

from curatedecide.errors import ConfigError, LimitError, reported_as
from curatedecide.files import OutputKind, read_text, replacing
from curatedecide.members.registry import is_spec
from curatedecide.members.request import Option, PromptSettings, parse_options
from curatedecide.members.settings import BackendSettings
from curatedecide.members.text_vectors import StoredVectors
from curatedecide.members.written import MatchName
from curatedecide.policy.policy import Policy
from curatedecide.policy.vector_file import VECTOR_FILE, read_vectors, vector_path, write_vectors
from curatedecide.secrets import without_credentials

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)
MAX_FILE_BYTES = 1 << 26
USUAL_SECONDS = 60.0
# In format 1, every embedding model scored options by this many times the cosine.
FORMAT_1_SCALE = 40.0


def _is_team_file(text: str) -> bool:
    """`text` may end anywhere in a file with many examples, so it is searched and not parsed."""
    version = re.search(r"^format_version *= *(\d{1,9})\b", text, re.MULTILINE)
    # Examples may precede the stages, but `save` writes `combine` before both.
    has_policy = re.search(r"^(?:\[\[stages]]|stages *=|combine *=)", text, re.MULTILINE)
    return bool(version and has_policy and int(version[1]) in READABLE_VERSIONS)


TEAM_FILE = OutputKind("a team file of this release", _is_team_file)


class Plan(Policy):
    """`timeout` is each decision's deadline in seconds. With `fallback`, the others answer if a member fails.

    `options` are the team's own, with the examples that it was fitted on, and `out_of_scope` has examples of none.
    `same_answer` names the way in which proposers' answers are compared.
    """

    prompt: PromptSettings = PromptSettings()
    seed: int | None = Field(default=None, ge=0)
    timeout: float | None = Field(default=USUAL_SECONDS, gt=0)
    fallback: bool = False
    options: tuple[Option, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    same_answer: MatchName | None = None
    vectors: Mapping[str, InstanceOf[StoredVectors]] = Field(default={}, exclude=True, repr=False)

    @field_validator("options", mode="before")
    @classmethod
    def _read_options(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return parse_options(given)
        return [(one,) if isinstance(one, str) else one for one in given] if isinstance(given, list | tuple) else given

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: tuple[Option, ...]) -> tuple[Option, ...]:
        return parse_options(options) if options else ()

    def without_credentials(self) -> Plan:
        """A file that was written by hand may have passwords in its members' URLs."""
        stages = [stage.changed(member=without_credentials(stage.member)) for stage in self.stages]
        return self.with_stages(stages)

    def save(self, path: str | Path) -> None:
        """Write `team.toml`. It holds no keys or passwords, and replaces only another team file."""
        # Settings are written out even at their defaults, so that a later default cannot change a saved team.
        fields = self.model_dump(mode="json", exclude_none=True, exclude={"stages", "options", "out_of_scope"})
        fields["timeout"] = self.timeout or "none"
        stages = [
            stage.model_dump(mode="json", exclude_defaults=True) | {"sees": stage.sees, "weight": stage.weight}
            for stage in self.without_credentials().stages
        ]
        fields |= {"out_of_scope": self.out_of_scope} if self.out_of_scope else {}
        text = tomli_w.dumps({"format_version": FORMAT_VERSION, **fields, "stages": stages})
        for option in self.options:
            text += "\n[[options]]\n" + tomli_w.dumps(
                {name: value for name, value in option._asdict().items() if value}
            )
        if len(content := text.encode()) > MAX_FILE_BYTES:
            raise LimitError(f"this team needs {len(content):,} bytes, and a team file's limit is {MAX_FILE_BYTES:,}")
        check_team_file(path := Path(path), has_vectors=bool(self.vectors))
        if self.vectors:
            write_vectors(vector_path(path), self.vectors)
        has_examples = self.out_of_scope or self.prompt.examples or any(option.examples for option in self.options)
        with replacing(path, TEAM_FILE, is_private=bool(has_examples)) as draft:
            draft.write_bytes(content)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a team file without looking for its members. No code is run."""
        path = Path(path)
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise LimitError(f"{path} is too large for a team file; the limit is {MAX_FILE_BYTES:,} bytes")
        try:
            fields = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ConfigError(f"{path} is not valid TOML: {error}") from None
        version = fields.pop("format_version", None)
        if version is None:
            raise ConfigError(f"{path} is not a team file: it should start with format_version = {FORMAT_VERSION}")
        if version not in READABLE_VERSIONS:
            raise ConfigError(
                f"{path} has format {version!r}, and this release reads up to {FORMAT_VERSION}; upgrade curatedecide"
            )
        if fields.get("timeout") == "none":
            fields["timeout"] = None
        with reported_as(ConfigError, str(path)):
            plan = cls.model_validate(
                fields | {"vectors": read_vectors(vector_path(path)) if "options" in fields else {}}
            )
        if version == 1:
            return plan.with_stages(
                [one.changed(backend=as_in_format_1(one.member, one.backend)) for one in plan.stages]
            )
        return plan


def check_team_file(path: Path, *, has_vectors: bool = False) -> None:
    """Refuse a name under which saving a team would replace a file of another kind."""
    TEAM_FILE.check(path)
    if has_vectors:
        VECTOR_FILE.check(vector_path(path))


def as_in_format_1(member: str, settings: BackendSettings) -> BackendSettings:
    """The settings that keep an embedding model's scores as they were. A name that is no spec may be bound to one."""
    may_embed = member.startswith("embed:") or not is_spec(member)
    return BackendSettings.model_validate({"scale": FORMAT_1_SCALE}).overlaid(settings) if may_embed else settings
