def pytest_terminal_summary(terminalreporter):
    """Lists how each staged fault ended, for the table in docs/failures.md."""
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if outcome := dict(report.user_properties).get("outcome"):
            terminalreporter.line(f"{report.head_line:<60}{outcome}")
