import ast
import configparser
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_setup_lists_every_library_that_the_package_imports():
    setup, imported = configparser.ConfigParser(), set()
    setup.read(ROOT / "setup.cfg")
    extras = [lines for name, lines in setup["options.extras_require"].items() if name not in ("test", "check")]
    listed = re.findall(r"(?m)^[\w-]+", "\n".join([setup["options"]["install_requires"], *extras]))
    for file in (ROOT / "rescorer").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    libraries = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names - {"rescorer"}
    assert "numpy" in libraries and libraries <= {name.replace("-", "_") for name in listed}
