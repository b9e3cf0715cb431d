"""The sidebar panel, its operator and their settings."""

from .estimate import EstimateMaterials
from .panel import EstimatePanel
from .settings import Preferences, SceneSettings

CLASSES = (Preferences, SceneSettings, EstimateMaterials, EstimatePanel)
__all__ = ["CLASSES", "SceneSettings"]
