import re
from pathlib import Path

import pytest

from support import needs_cuda_build

ROOT = Path(__file__).parents[1]
SNIPPETS = {
    page.name: snippets
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if (snippets := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@needs_cuda_build
@pytest.mark.parametrize("page", sorted(SNIPPETS))
def test_snippets_run_in_order(page):
    assert any("assert " in snippet for snippet in SNIPPETS[page])
    exec("\n".join(SNIPPETS[page]), {})
