import json
import subprocess
import sys
from collections import Counter


def test_a_run_killed_at_any_point_ends_as_if_it_never_had_been(url, tmp_path, pytestconfig):
    command = [sys.executable, "-m", "tests.durable.crashes", url, tmp_path]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath)
    whole, *killed = map(json.loads, printed.splitlines())

    assert whole["outcome"]["path"] == ["Triage", "Billing"]
    assert whole["outcome"]["context"] == {
        "token": "sk-private-token",
        "verified": True,
        "balance": 117,
        "notes": ["reserved 5", "reserved 7", "ticket", "reserved 1"],
    }
    assert whole["outcome"]["session"] == whole["outcome"]["items"]
    assert len(killed) > 50
    for run in killed:
        assert run["outcome"] == whole["outcome"], run["id"]
        keys = {effect for effect in run["effects"] if effect.startswith("reserve ")}
        others = Counter(effect for effect in run["effects"] if effect not in keys)
        assert len(keys) == 3, run["id"]
        assert others == {"email": 1, "transfer_to_billing": 1, "refund": 1, "archive": 1}

    # The kills did land inside calls of both kinds.
    asked = {tuple(question) for run in killed for question in run["asked"]}
    assert asked == {(name, "unknown_outcome") for name in others}
    assert any(len(run["effects"]) > len(whole["effects"]) for run in killed)
