import os
import subprocess
import sys

PROGRAM = "from batonpass import Agent\nagent = Agent('Triage', handoffs=[Agent('退款 🎉')])\n"


def test_a_legacy_code_page_gets_escapes_for_what_it_lacks(tmp_path):
    (tmp_path / "desk.py").write_text(PROGRAM, encoding="utf-8")
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            "from batonpass.cli.main import main; main()",
            "check",
            "desk:agent",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "gbk"},
        capture_output=True,
    )
    assert "退款 \\U0001f389" in done.stdout.decode("gbk")
