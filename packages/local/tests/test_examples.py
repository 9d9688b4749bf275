import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
RAN = ["Code: print(1234 * 5678)", "Result: {'outcome': 'ok', 'output': '7006652\\n'}"]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_code_runs_here_for_ollama(real_ollama, run):
    assert RAN[1] in run("code_execution.py", "ollama/smol360")


def test_the_same_program_runs_code_at_google_for_gemini(gemini, run, processes):
    code = {"executableCode": {"language": "PYTHON", "code": "print(1234 * 5678)"}}
    gemini.queue([code, {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "7006652\n"}}, "Done."])
    assert run("code_execution.py", "gemini/gemini-3.8-flash") == [*RAN, "Answer: Done."]
    assert [request.body["tools"] for request in gemini.requests] == [[{"codeExecution": {}}]]
    assert not processes


def test_a_question_over_a_folder_cites_the_right_file(real_ollama, run, tmp_path):
    (tmp_path / "returns.md").write_text("A refund is paid within 30 days of the return.")
    (tmp_path / "shipping.txt").write_text("Parcels ship from Leeds every Tuesday.")
    (tmp_path / "office.html").write_text("<p>The office opens at nine.</p>")
    question = "How many days does a reimbursement take?"
    lines = run("folder_questions.py", "ollama/granite350", tmp_path, question, "ollama/all-minilm")
    assert next(line for line in lines if line.startswith("Source:")) == "Source: returns.md"
    assert "30" in " ".join(lines)
