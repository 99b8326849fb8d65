"""The `plasticnets` command."""

import contextlib
import io
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import tyro

import plasticnets
from plasticnets.experiments.options import STUDIES, Control, Demo, Predict, Series, Show, Study, Sweep, Vision
from plasticnets.terminal import printable

Command = Demo | Control | Vision | Series | Study | Show | Predict


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _dispatch(_parse(arguments))
    except (ValueError, OSError, MemoryError) as error:
        print(printable(f"plasticnets: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nplasticnets: stopped. Finished runs are kept, and the same command resumes.", file=sys.stderr)
        return 130
    return 0


def _parse(arguments: Sequence[str] | None) -> Command:
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                Command,
                args=arguments,
                prog="plasticnets",
                description=plasticnets.__doc__,
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        # tyro draws a box of many lines around its complaint.
        words = re.sub(r"\x1b\[[0-9;]*m|[\u2500-\u257f]", " ", complaint.getvalue()).split()
        raise ValueError(" ".join(words)) from None


def _dispatch(options: Command) -> None:
    """Imports wait until here, so that --help is instant."""
    name = type(options).__name__.lower()
    if isinstance(options, Study) and options.name is None:
        for study, question in STUDIES.items():
            print(textwrap.fill(question, 80, initial_indent=f"{study:<22}", subsequent_indent=22 * " "))
        return
    if ":" in str([getattr(options, name, "") for name in ("env", "agents")]):  # the module may lie in this folder
        sys.path.append(str(Path.cwd()))
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch's huge pages, which save a wide decoder a third
    command = import_module(f"plasticnets.experiments.{name}")
    if isinstance(options, Predict):
        command.run(options)
        return
    experiments = command.declare(options)
    sweep = Sweep(out=options.out, jobs=1) if isinstance(options, Show) else options
    import_module("plasticnets.experiments.runner").run(getattr(options, "name", name), experiments, sweep)
