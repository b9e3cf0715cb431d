"""The panels, their operators and their settings."""

from .corrections import MaterialSettings
from .operators import EstimateMaterials, Export, PickWhite
from .panel import CorrectPanel, EstimatePanel, ExportPanel
from .running import Cancel
from .settings import SceneSettings
from .setup import CheckBackend, DownloadModel, InstallBackend, Preferences, RemoveBackend

CLASSES = (
    *(Preferences, SceneSettings, MaterialSettings),
    *(
        EstimateMaterials,
        PickWhite,
        Export,
        Cancel,
        InstallBackend,
        CheckBackend,
        RemoveBackend,
        DownloadModel,
    ),
    *(EstimatePanel, CorrectPanel, ExportPanel),
)
__all__ = ["CLASSES", "MaterialSettings", "SceneSettings"]
