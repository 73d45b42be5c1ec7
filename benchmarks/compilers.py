"""Times the kernels that zig builds beside those of this machine's compiler, and rewrites that line of the docs."""

import sections
import torch
from contenders import Contenders
from run import MAIN, PAGE, ROOT, machine
from tables import rewrite

from opgen import platforms
from opgen.loading import import_package
from opgen.toolchain.cache import cached_package
from opgen.toolchain.instruction_sets import isa_options


def packages(options):
    folders = (ROOT / "specs", ROOT / "benchmarks" / "specs")
    return [import_package(cached_package(each, options=isa_options("native") | options).folder) for each in folders]


def main():
    [host] = (name for name, platform in platforms.PLATFORMS.items() if platform == platforms.HOST)
    builds = {"own": packages({}), "zig": packages({platforms.OPTION: host})}
    torch.set_grad_enabled(False)
    rows = {}
    for case in MAIN:
        contenders, rows[case.title] = Contenders(None, case), {}
        for name, built in builds.items():
            contenders.ops = sections.package_of(built, case)
            rows[case.title][name] = contenders.opgen()
    ratios = {title: times["own"] / times["zig"] for title, times in sections.timed(rows).items()}
    ordered = sorted(ratios, key=ratios.get)
    print(*(f"{ratios[title]:.2f}x  {title}" for title in ordered), sep="\n")
    text = (
        f"Over {len(ratios)} rows, zig's kernels run at {sections.geometric_mean(ratios.values()):.2f}x the speed of "
        f"the system compiler's. The worst is {ratios[ordered[0]]:.2f}x ({ordered[0]}), and the best "
        f"{ratios[ordered[-1]]:.2f}x ({ordered[-1]}).\n\nOn: {machine(builds['own'][0].isa())}"
    )
    rewrite(PAGE, {"compilers": text})


if __name__ == "__main__":
    main()
