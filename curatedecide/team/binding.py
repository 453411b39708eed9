"""Naming a team's members, and giving each its own scorer, settings and key."""

import re
from collections.abc import Collection, Mapping, Sequence

from curatedecide.errors import ConfigError
from curatedecide.members.registry import as_scorer, is_spec
from curatedecide.members.samples import sample_name, sampled, split_sample
from curatedecide.members.scorer import Scorer
from curatedecide.members.settings import BackendSettings
from curatedecide.policy.stage import Stage
from curatedecide.secrets import without_credentials

_ORIGIN = re.compile(r"https?://[^/?,]+")


def unused_name(name: str, taken: Collection[object]) -> str:
    """The name without its password, and numbered if another member has it."""
    name = candidate = without_credentials(name)
    number = 1
    while candidate in taken:
        candidate = f"{name} #{(number := number + 1)}"
    return candidate


def name_pair(curator: object, decider: object, settings: BackendSettings, bound: dict[str, object]) -> tuple[str, str]:
    """Name the two members, and bind those that are objects to their names."""
    if curator is None or decider is None:
        raise ConfigError("a team needs curator= and decider=, or stages=")
    names = []
    for member in (curator, decider):
        if isinstance(member, str):
            names.append(member)
        elif names and curator is decider:
            names.append(names[0])
        else:
            scorer = as_scorer(member, settings)
            names.append(unused_name(scorer.name, [*names, decider]))
            bound[names[-1]] = scorer
    return names[0], names[1]


def name_proposers(
    proposers: Sequence[object] | Mapping[str, object],
    decider: object,
    settings: BackendSettings,
    bound: dict[str, object],
) -> tuple[list[str], str | None]:
    """Name the members, and bind those that are objects. One that is listed again is a further sample of itself."""
    if isinstance(proposers, str) or not isinstance(proposers, Sequence | Mapping) or not proposers:
        raise ConfigError("proposers must be a list of one or more members, or a dict of them by name")
    own_names = {id(member): name for name, member in proposers.items()} if isinstance(proposers, Mapping) else {}

    def name_of(member: object) -> str:
        if id(member) not in own_names and not isinstance(member, str):
            scorer = as_scorer(member, settings)
            own_names[id(member)] = unused_name(scorer.name, bound)
            bound[own_names[id(member)]] = scorer
        return own_names.get(id(member)) or str(member)

    bound |= proposers if isinstance(proposers, Mapping) else {}
    names = list(proposers) if isinstance(proposers, Mapping) else list(map(name_of, proposers))
    samples = [sample_name(name, names[: place + 1].count(name)) for place, name in enumerate(names)]
    return samples, None if decider is None else name_of(decider)


def find_members(
    stages: Sequence[Stage], shared: BackendSettings, bound: Mapping[str, object]
) -> tuple[list[Stage], dict[str, Scorer]]:
    """The stages under names that hold no passwords and with the settings in force, and each name's scorer."""
    if unused := bound.keys() - {name for stage in stages for name in (stage.member, split_sample(stage.member)[0])}:
        members = list(dict.fromkeys(stage.member for stage in stages))
        raise ConfigError(f"{min(unused)!r} is bound but is not one of the members, {members}")
    scorers: dict[str, Scorer] = {}
    changes: dict[str, dict[str, object]] = {}
    for given in dict.fromkeys(stage.member for stage in stages):
        model, sample = (given, 1) if given in bound else split_sample(given)
        if model not in bound and not is_spec(model):
            name = without_credentials(model)
            raise ConfigError(
                f"{name!r} is not a model spec (hf:NAME, embed:NAME, vllm:NAME@URL or litellm:PROVIDER/NAME); if it is "
                f"a name from a score table, bind it: Team.load(path, bind={{{name!r}: SPEC}}), or --bind '{name}=SPEC'"
            )
        own = _stages_settings(given, stages)
        settings = own.overlaid(shared)
        if own.api_key:
            settings = settings.model_copy(update={"api_key": own.api_key})
        name = unused_name(given, scorers)
        first = scorers.get(str(changes[model]["member"])) if model in changes else None
        scorers[name] = sampled(first or as_scorer(bound.get(model, model), settings), sample)
        # A scorer that was passed in runs with its own settings, so those are what a team file must say.
        in_force = BackendSettings.read(settings).storable().overlaid(scorers[name].settings.storable())
        changes[given] = {"member": name, "backend": in_force}
        if model not in bound:
            own.refuse_unknown([scorers[name].settings])
    shared.refuse_unknown(scorer.settings for scorer in scorers.values())
    refuse_shared_key(shared, scorers.values())
    return [stage.changed(**changes[stage.member]) for stage in stages], scorers


def _stages_settings(member: str, stages: Sequence[Stage]) -> BackendSettings:
    """One member has one scorer, however many stages it has."""
    settings = BackendSettings()
    for stage in stages:
        if stage.member == member:
            for field in settings.model_fields_set & stage.backend.model_fields_set:
                if getattr(settings, field) != getattr(stage.backend, field):
                    raise ConfigError(f"two stages give {member} different {field}; bind it under two names")
            settings = settings.overlaid(stage.backend)
    return settings


def refuse_shared_key(shared: BackendSettings, scorers: Collection[Scorer]) -> None:
    """A key belongs to one server or provider. It is not known which, so none of them is sent it."""
    takers = [
        scorer.name
        for scorer in scorers
        if shared.api_key and scorer.settings.api_key is shared.api_key and not scorer.is_local
    ]
    homes = {frozenset(_ORIGIN.findall(name.lower())) or name.partition("/")[0]: name for name in takers}
    if len(homes) > 1:
        raise ConfigError(
            f"one api_key would be sent to different servers ({' and '.join(homes.values())}); list each server's key "
            "in CURATEDECIDE_API_KEYS, or give a member its own with load_scorer(spec, {'api_key': key})"
        )
