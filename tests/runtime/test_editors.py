"""What an editor can learn without running anything."""

import runpy
from pathlib import Path

import jedi
import pytest

import kdsl

ROOT = Path(kdsl.__file__).parents[1]


def script(text):
    return jedi.Script(text, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment())


@pytest.mark.parametrize("module", ["math", "sfpu", "simd", "tpc"])
def test_every_public_name_completes(module):
    offered = {each.name for each in script(f"import kdsl\nkdsl.{module}.").complete()}
    assert set(getattr(kdsl, module).__all__) - offered == set()


def test_a_generated_intrinsic_shows_its_parameters():
    (signature,) = script("from kdsl import tpc\ntpc.v_bf16_mac_b(").get_signatures()
    assert [p.name for p in signature.params][:4] == ["a", "b", "acc", "switches"]


def test_the_tpc_stub_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools" / "tpc_stub.py"))
    assert tool["STUB"].read_text(encoding="utf-8") == tool["stub"](), "run tools/tpc_stub.py"
