import re
from pathlib import Path


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    for example in examples:
        exec(example, {})
