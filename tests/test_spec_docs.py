"""The spec reference and the troubleshooting page agree with the code."""

import re

import pytest
from spec_cases import refusal
from support import ROOT

from opgen.lang.builtins import BUILTINS
from opgen.lang.functions import library_functions
from opgen.runtime.python.math.primitives import FUNCTIONS
from opgen.spec import keys, limits

REFERENCE = (ROOT / "docs/spec.md").read_text(encoding="utf-8")
LISTINGS = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)


@pytest.mark.parametrize("listing", LISTINGS, ids=lambda listing: listing.split()[1])
def test_each_listing_is_accepted(listing, tmp_path):
    (tmp_path / "op.yaml").write_text(listing)
    assert refusal(tmp_path) == ""


def test_every_key_and_function_is_described():
    described = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", REFERENCE))))
    names = {name for title, table in vars(keys).items() if title.endswith("_KEYS") for name in table}
    assert {*names, *FUNCTIONS, *BUILTINS, *library_functions()} - described == set()


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"\d(?:[\d,]*\d)?", REFERENCE.partition("## Limits")[2])
    assert sorted(stated) == sorted(f"{value:,}" for name, value in vars(limits).items() if name.isupper())


def test_each_message_to_look_up_exists():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "opgen").rglob("*.py"))
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8"), re.MULTILINE)
    messages = re.findall("`(.+?)`", "".join(cells))
    assert messages
    assert [message for message in messages if message not in source] == []
