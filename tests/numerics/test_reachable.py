import os
import subprocess
import sys

import pytest

from recoup.numerics.reachable import code_digest

CELLS = {
    "helper": "def helper(): return {}\ndef f(): return helper()",
    "keyword default": "def f(*, scale={}): return scale",
    "set": "SET = {{'a', 'b', '{}'}}\ndef f(): return SET",
    "class": "class Rule:\n    def apply(self): return {}\ndef f(): return Rule().apply()",
    "object": "import types\nCONFIG = types.SimpleNamespace(lapse={})\ndef f(): return CONFIG.lapse",
    "partial": "import functools\nf = functools.partial(pow, {})",
    "cached": "import functools\n@functools.cache\ndef helper(): return {}\ndef f(): return helper()",
    "table": "import pandas\nT = pandas.DataFrame(dict(a=[{}], b=['x']))\ndef f(): return T.a",
    "distribution": "from scipy import stats\nD = stats.norm({})\ndef f(): return D.rvs()",
}


def digest_of(cell, number):
    scope = {"__name__": "__main__"}
    exec(cell.format(number), scope)
    return code_digest(scope["f"])


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_a_digest_changes_with_whatever_the_function_reaches(cell):
    assert digest_of(cell, 1) == digest_of(cell, 1) != digest_of(cell, 2)


def test_another_process_finds_the_same_digests():
    script = f"import runpy; t = runpy.run_path({__file__!r}); print(*(t['digest_of'](c, 1) for c in t['CELLS'].values()))"  # noqa: E501
    found = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": "7"})
    assert found.decode().split() == [digest_of(cell, 1) for cell in CELLS.values()]
