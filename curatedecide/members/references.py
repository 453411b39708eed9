"""Options that are about the other options, and options that come with labels of their own."""

import re
from collections.abc import Sequence
from functools import lru_cache

# A list this short takes one call however it is cut, so its decider may as well see all of it.
LONGEST_SHORT_LIST = 10
MOST_LETTERS = 26

_OTHERS = (
    r"(?:(?:of |de |das |des |der |delle |les |las |los |as |os |le |di |the )*"
    r"(?:above|below|preceding|foregoing|previous|aforementioned|listed|these|those|them|(?<=of the )others|"
    r"(?:other |given |provided )?(?:options|choices|answers|alternatives)|anterior\w*|opciones|respuestas|opções|"
    r"alternativas|acima|réponses|précédent\w*|ci-dessus|precedenti|risposte|oben\w*|obigen|genannten|antworten|"
    r"bovenstaande|(?:из )?(?:выше)?перечисленн\w+))\b"
)
_ALL = re.compile(
    r"\b(?:all|both|either|any|each|one|two|three|tod[ao]s|ambas|toutes|tous|tutt[ei]|alles?|beide|вс[её])"
    rf" {_OTHERS}|^(?:both|all|ambas|ambos|beides?|les deux)(?: are \w+)?\.?$"
    r"|(?:以上|上述|上記)(?:の|选项|選項|说法|各项)?(?:都|皆|均|全|すべて)(?![不非])",
    re.IGNORECASE | re.MULTILINE,
)
_NONE = re.compile(
    rf"\b(?:none|neither|ningun[ao]|nenhuma?|aucune?|nessun[ao]|kein\w*|geen|ничего|ни од\w+) {_OTHERS}"
    r"|^neither(?: (?:is|are) \w+)?\.?$|(?:以上|上述)(?:选项|選項|说法|各项)?(?:都|皆|均|全)[不非]|いずれでもない",
    re.IGNORECASE | re.MULTILINE,
)
# Between two labels stands punctuation, or one short word of any language.
_JOINT = r"(?: ?[,;&+/、，] ?(?:[^\W\d]{1,4} )?| [^\W\d]{1,4} | ?[和与與或及と] ?)"
_NUMBER_JOINT = r"(?:,? (?!(?:x|in|to|by|of|over) )(?:[^\W\d]{1,4}|&) |, |[和与與或と、])"
_LETTER, _NUMBER = r"(?<![A-Za-z0-9'’.-])\(?[A-J]\)?(?![A-Za-z0-9'’-])", r"(?:[1-9]|\([1-9]\))"
_LEAD, _TAIL = r"(?:(?:[^\W\d]{1,10} ){0,2})", r"(?: [^\W\d]{1,10}){0,3}\.?"
_BY_LABEL = re.compile(
    rf"^{_LEAD}{_LETTER}{_JOINT}{_LETTER}"
    rf"|(?i:^{_LEAD}\(?[a-j]\)?(?:(?:{_JOINT}| (?=\())\(?[a-j]\)?)+(?: only| (?:is|are) .{{1,30}})?\.?$)"
    rf"|^{_LEAD}{_NUMBER}(?:, ?{_NUMBER})*{_NUMBER_JOINT}{_NUMBER}{_TAIL}$"
    r"|^(?:[A-J] ){1,9}[A-J]$|^(?i:same as|only|not|(?:same as |only )?(?:option|answer|choice)) \(?[A-J]\)?\.?$",
    re.MULTILINE,
)
_OWN_LABEL = re.compile(
    r"\s*(?:[(\[（]([A-Za-z]|\d\d?)[)\]）]|([A-Za-z]) ?[).:．、）：]|(\d\d?)(?:\)|\.(?=\s)))\s*(?=\S)"
)


@lru_cache(maxsize=256)
def references(names: tuple[str, ...]) -> tuple[bool, bool]:
    """Whether some option needs the others as they are, and whether some option only rules the others out."""
    text = _lines(names)
    return bool(names_by_label(names) or _ALL.search(text)), bool(_NONE.search(text))


def names_by_label(names: Sequence[str]) -> bool:
    """Whether some option speaks of others by their letters or numbers."""
    return len(names) <= MOST_LETTERS and bool(_BY_LABEL.search(_lines(names)))


def _lines(names: Sequence[str]) -> str:
    return "\n".join([name.strip() for name in without_own_labels(names)])


def own_label(text: str) -> tuple[str, str]:
    """ "(B) 30" is "b" and "30". The label is empty if there is none."""
    found = _OWN_LABEL.match(text)
    return ((found[1] or found[2] or found[3]).lower(), text[found.end() :]) if found else ("", text)


def without_own_labels(texts: Sequence[str]) -> Sequence[str]:
    """The same object, unless the texts are labelled A, B, C or 1, 2, 3 in turn. "E. coli" alone is no label."""
    if len(texts) < 2 or (first := own_label(texts[0])[0]) not in ("a", "1"):
        return texts
    bare = []
    for place, text in enumerate(texts):
        label, rest = own_label(text)
        if label != (chr(ord("a") + place) if first == "a" else str(place + 1)):
            return texts
        bare.append(rest)
    return without_own_labels(bare)
