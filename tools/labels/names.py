"""Landmark names as people write them."""

import re
import unicodedata
from functools import lru_cache

SIDES = {"left": "left", "l": "left", "lt": "left", "right": "right", "r": "right", "rt": "right"}
ABBREVIATIONS = {  # as anthropometry has them
    "ex": "exocanthion",
    "en": "endocanthion",
    "p": "pupil",
    "pu": "pupil",
    "al": "alare",
    "ch": "cheilion",
    "prn": "pronasale",
    "n": "nasion",
    "sn": "subnasale",
    "pg": "pogonion",
    "pog": "pogonion",
}
# With Bosphorus's names for our points, and everyday ones. The side is taken out first.
SYNONYMS = ABBREVIATIONS | {
    "outer_eye_corner": "exocanthion",
    "inner_eye_corner": "endocanthion",
    "mouth_corner": "cheilion",
    "nose_peak": "alare",
    "nose_tip": "pronasale",
    "nosetip": "pronasale",
    "chin_middle": "pogonion",
}
PAIRED = ("exocanthion", "pupil", "endocanthion", "alare", "cheilion")


def words(text: str) -> list[str]:
    """`Nose tip (X)`, `noseTip.x` and `nose_tip_x` all give nose, tip, x."""
    text = unicodedata.normalize("NFKC", text)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


@lru_cache(maxsize=1024)
def landmark_name(text: str) -> str:
    """Our name for `text`: `Outer left eye corner` and `exL` are exocanthion_left."""
    parts = words(text)
    if len(parts) == 1 and (joined := re.fullmatch("(ex|en|al|ch)([lr])", parts[0])):
        parts = [*joined.groups()]
    sides = [SIDES[word] for word in parts if word in SIDES]
    feature = "_".join(word for word in parts if word not in SIDES)
    feature = SYNONYMS.get(feature, feature)
    if len(sides) == (feature in PAIRED) and feature in (*PAIRED, *SYNONYMS.values()):
        return "_".join([feature, *sides])
    return "_".join(parts)
