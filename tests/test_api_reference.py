import api_reference


def test_the_reference_says_what_the_docstrings_say():
    for path, text in api_reference.pages():
        assert path.read_text(encoding="utf-8") == text, "Run `tools/dev api`."
