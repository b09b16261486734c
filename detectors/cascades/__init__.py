"""The paper's detector: boosted Haar cascades on gradient images, nose first, in sub-regions."""

from depthmark.detectors.cascades.faces import CascadeFace, find_faces
from depthmark.detectors.cascades.landmarks import (
    SearchView,
    find_landmarks,
    rough_landmarks,
    search_view,
    support_for,
)
from depthmark.detectors.cascades.model import Cascades
from depthmark.detectors.cascades.noses import find_heads, find_noses

__all__ = [
    "CascadeFace",
    "Cascades",
    "SearchView",
    "find_faces",
    "find_heads",
    "find_landmarks",
    "find_noses",
    "rough_landmarks",
    "search_view",
    "support_for",
]
