import re
import textwrap
import warnings

import simtjit


def findings_of(launch, **options):
    with simtjit.options(**options), simtjit.sanitize(fail=False) as report, warnings.catch_warnings():
        warnings.simplefilter("ignore", simtjit.PortabilityWarning)
        launch()
    return report.findings


def errors_of(launch, **options):
    return [each.kind for each in findings_of(launch, **options) if each.severity == "error"]


def twins(body):
    """Return a body without and with its repair: the lines that end in `# fix`, in place of those in `# bug`."""
    lines = textwrap.dedent(body).strip("\n").splitlines()
    return ("\n".join(line for line in lines if not re.search(f"# {mark}$", line)) for mark in ("fix", "bug"))
