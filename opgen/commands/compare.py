"""`opgen compare`."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import Any

from opgen.running.differences import differences
from opgen.running.feeds import feed_for, help_for
from opgen.running.sessions import opened, options_for, packages_for, paired_times, results_of, sound_model
from opgen.wording import counted, printable
from opgen.workspace import check_file_can_be_written, replace_file

_SECONDS = 2.0


def run(arguments: argparse.Namespace) -> int:
    paths: list[Path] = [arguments.model, arguments.other]
    check_file_can_be_written(arguments.json, paths)
    models = list(map(sound_model, paths))
    feed = feed_for(models[0], arguments.inputs, arguments.shape)
    sessions = [
        opened(path, options_for(arguments.threads), packages_for(model, path, arguments.specs, paths))
        for model, path in zip(models, paths, strict=True)
    ]
    document: dict[str, Any] = {"threads": arguments.threads, "outputs": [], "seconds": None}
    if problems := _unlike_inputs(sessions):
        print(*problems, sep="\n")
    else:
        help = help_for(feed, arguments.inputs)
        first, second = (results_of(each, feed, path, help) for each, path in zip(sessions, paths, strict=True))
        for name, largest, problem in differences(first, second, arguments.rtol, arguments.atol):
            size = [] if largest is None else [f"the largest difference is {largest:.3g}"]
            print(f"{printable(name)}: {'; '.join([*size, *filter(None, [problem])])}")
            problems += [problem] if problem else []
            finite = largest if largest is not None and math.isfinite(largest) else None
            document["outputs"].append({"name": name, "largest_difference": finite, "problem": problem})
        times = paired_times(lambda: sessions[0].run(None, feed), lambda: sessions[1].run(None, feed), _SECONDS)
        document["seconds"] = times
        for path, seconds in zip(paths, times, strict=True):
            print(f"{path}: {seconds * 1e3:,.3f} ms")
        print(f"the second is {times[0] / times[1]:.2f}x as fast, on {counted(arguments.threads, 'thread')}")
    print("the models differ" if problems else "the models agree")
    if arguments.json:
        replace_file(arguments.json, (json.dumps({"agree": not problems, **document}, indent=2) + "\n").encode())
    return int(bool(problems))


def _unlike_inputs(sessions: list[Any]) -> list[str]:
    first, second = ({each.name: each.type for each in session.get_inputs()} for session in sessions)
    return [
        f"input {name!r} is {first.get(name, 'absent')} in one model, and {second.get(name, 'absent')} in the other"
        for name in first | second
        if first.get(name) != second.get(name)
    ]
