"""rooftrace status"""

from . import jobs
from .arguments import AsJson
from .reporting import reporter


def status(as_json: AsJson = False) -> None:
    """Show the device, the model and the packages in use, for a bug report."""
    reporter.as_json = as_json
    about = jobs.status()
    best = "not downloaded" if about["best_download_mb"] else "ready"
    reporter.result(
        f"Device: {about['device']}\nModel: {about['model']}\nLarge model: {best}\n{about['packages']}", **about
    )
