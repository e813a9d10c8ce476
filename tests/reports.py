"""Reading a report in a test."""


def said(report):
    """Return the report's text on one line, so that a phrase matches wherever it was wrapped."""
    return " ".join(str(report).split())


def kinds(report):
    """Return the kinds of a report's cautions, in order."""
    return [caution.kind for caution in report.cautions]
