"""How a member is run."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from curatedecide.errors import ConfigError, reported_as
from curatedecide.members.usage import Price

WRITING_SECONDS = 600.0


class BackendSettings(BaseModel):
    """How one model is run. Prices are for a million tokens. A `SecretStr`, such as `api_key`, is never written.

    A plugin declares settings of its own in a subclass. They travel as further fields until it `read`s them.
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    concurrency: int = Field(default=64, ge=1, le=10_000)
    rate: float | None = Field(default=None, gt=0)
    retries: int = Field(default=4, ge=0, le=20)
    attempt_timeout: float = Field(default=25.0, gt=0)
    top_logprobs: int = Field(default=20, ge=2, le=1_000)
    logprobs: bool | None = None
    thinking: bool | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    device: str | None = None
    cost: float | None = Field(default=None, ge=0)
    input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)
    api_key: SecretStr | None = Field(default=None, exclude=True, repr=False)

    @classmethod
    def read(cls, given: BackendSettings | None) -> Self:
        """The settings that this class declares, checked. Those of other plugins are left out."""
        fields = {name: value for name, value in (given._given() if given else {}).items() if name in cls.model_fields}
        common = {name: fields.pop(name) for name in BackendSettings.model_fields.keys() & fields.keys()}
        with reported_as(ConfigError, "backend settings"):
            return cls.model_validate(fields).model_copy(update=common)

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}

    def overlaid(self, other: BackendSettings) -> Self:
        """These settings, except for those that `other` was given."""
        return self.model_copy(update=other._given())

    def storable(self) -> BackendSettings:
        """As a file may hold them: those that this class declares, less any secret."""
        kept = {name for name, value in self.read(self)._given().items() if not isinstance(value, SecretStr)}
        return BackendSettings.model_validate(self.model_dump(mode="json", include=kept))

    def refuse_unknown(self, takers: Iterable[BackendSettings]) -> None:
        """`takers` are the settings of the members that these were offered to."""
        known = {name for settings in takers for name in type(settings).model_fields}
        if unknown := (self.model_extra or {}).keys() - known:
            raise ConfigError(f"backend settings: no member here has a setting {min(unknown)!r}")

    @property
    def says_to_pick(self) -> bool:
        """A model that thinks first has no first token to score."""
        return self.logprobs is False or bool(self.thinking)

    @property
    def writing_timeout(self) -> float:
        """For one attempt at a reply that may take some thought."""
        return self.attempt_timeout if "attempt_timeout" in self.model_fields_set else WRITING_SECONDS

    @property
    def price(self) -> Price | None:
        if self.cost is None and self.input_price is None and self.output_price is None:
            return None
        return Price(self.cost or 0.0, self.input_price or 0.0, self.output_price or 0.0)

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        # A further field may be some plugin's key.
        return [(name, value) for name, value in super().__repr_args__() if name in type(self).model_fields]
