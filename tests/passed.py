"""pytest's option --passed, with which runs in several environments share one suite."""

from pathlib import Path


def pytest_addoption(parser):
    text = "a file that lists tests: leave those out, and add the ones that pass"
    parser.addoption("--passed", type=Path, help=text)


def pytest_collection_modifyitems(config, items):
    if record := config.getoption("--passed"):
        passed = set(record.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    record = config.getoption("--passed")
    if record and not hasattr(config, "workerinput"):  # xdist's main process has every report.
        with record.open("a") as file:
            for report in terminalreporter.getreports("passed"):
                print(report.nodeid, file=file)
