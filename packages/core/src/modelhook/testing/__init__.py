"""The conformance kit: pytest suites that hold a plugin to what it declares. It needs only pytest.

class TestAcme(modelhook.testing.ModelConformance):
    model = "acme/v1"
"""

from ._loaders import LoaderConformance
from ._middleware import MiddlewareConformance
from ._models import ModelConformance
from ._tools import ToolConformance

__all__ = ["LoaderConformance", "MiddlewareConformance", "ModelConformance", "ToolConformance"]
