import os
import tempfile

import pytest

_PROVIDER_PREFIXES = (
    "OPENAI_",
    "AZURE_OPENAI_",
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_API_KEY",
    "DEEPSEEK_",
    "DASHSCOPE_",
    "OPENROUTER_",
    "OLLAMA_",
    "BATONPASS_MODEL",
)


def pytest_configure(config: pytest.Config):
    """Keeps tests, and the processes they start, away from real providers and real traces."""
    for name in [name for name in os.environ if name.startswith(_PROVIDER_PREFIXES)]:
        del os.environ[name]
    os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:9/v1"
    home = tempfile.TemporaryDirectory(prefix="batonpass-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    os.environ["BATONPASS_HOME"] = home.name
