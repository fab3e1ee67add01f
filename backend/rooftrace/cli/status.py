"""rooftrace status"""

from . import jobs
from .arguments import AsJson
from .reporting import reporter


def status(as_json: AsJson = False) -> None:
    """Show the device, the model and the packages in use, for a bug report."""
    reporter.as_json = as_json
    about = jobs.status()
    best, clicks = ("not downloaded" if about[f"{what}_download_mb"] else "ready" for what in ("best", "clicks"))
    lines = f"Device: {about['device']}", f"Model: {about['model']}", f"Large model: {best}", f"Clicks: {clicks}"
    reporter.result("\n".join([*lines, about["packages"]]), **about)
