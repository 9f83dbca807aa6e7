import pytest
from msgspec.structs import replace

from batonpass import UserError
from batonpass.evals import Case, load_cases
from batonpass.evals.case_files import append_case

CLEAN = 'input,expected_agent\n"Hi, 退款\nplease",Refunds\nno,Orders\n'
WANTED = [Case("Hi, 退款\nplease", "Refunds"), Case("no", "Orders")]


@pytest.fixture
def load(tmp_path):
    def load(text, name="c.csv", saved_as="utf-8", **options):
        (path := tmp_path / name).write_bytes(text.encode(saved_as))
        return [replace(case, source="") for case in load_cases(path, **options)]

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        'sep=;\nINPUT;Expected Agent\n"Hi, 退款\nplease";Refunds\nno;Orders\n',
        'Routing "input, v2,,\n,,\nexpectedAgent\t Input \tNotes\n'
        'Refunds\t"Hi, 退款\nplease"\tx\n\t\t\n\nOrders \tno\n',
        'input, expected_agent,,\n"Hi, 退款\nplease", "Refunds",,\n'
        "input,expected_agent,,\nno,Orders\n",
    ],
)
def test_a_spreadsheets_file_reads_as_the_clean_one(load, text):
    assert load(text) == WANTED


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_other_encodings_need_the_option(load, encoding):
    assert load(CLEAN, saved_as=encoding, encoding=encoding) == WANTED
    with pytest.raises(UserError, match=r"line \d: this is not utf-8 text.*--encoding"):
        load(CLEAN, saved_as=encoding)


def test_every_format_has_every_field(load):
    case = Case("007", "A", ["x", "y"], True, {"n": 1}, ["hi", "yo"], {"x": "ok"})
    row = (
        '{"input": "007", "expected_agent": "A", "expected_tools": ["x", "y"], "context": {"n": 1},'
        ' "expected_tripwire": true, "history": ["hi", "yo"], "tool_results": {"x": "ok"}}'
    )
    table = (
        "input,expected_agent,expected_tools,expected_tripwire,context,Earlier turns,tool_results\n"
        '007,A,x; y,TRUE,"{""n"": 1}","[""hi"", ""yo""]","{""x"": ""ok""}"'
    )
    assert load(table) == load(f"\n{row}\n", "c.jsonl") == load(f"[{row}]", "c.json") == [case]
    assert load("- " + row.replace('"007"', "007"), "c.yaml") == [case]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.csv", CLEAN + "a, b,Orders\n", "line 5: the row has 3 cells and the header 2"),
        ("c.csv", CLEAN + '"open,Orders\nx,Orders\n', "line 5: unexpected end of data"),
        ("c.csv", CLEAN + "Total: 2\n", "line 5: there is no expected_agent"),
        ("c.csv", CLEAN + ",Orders\n", "line 5: there is no input"),
        ("c.csv", "title\ninput,expected_agent,Input\n", "line 2: input is given twice"),
        ("c.csv", "input,expected_agent,expected_tool\n", "Did you mean expected_tools"),
        ("c.csv", "question,agent\na,B\n", "no header row.*'question,agent'"),
        ("c.csv", "input,expected_agent,context\na,B,{n:1}", "line 2: context must be JSON"),
        ("c.csv", "input,expected_agent\n", "has no cases"),
        ("c.jsonl", '\n{"input": "a",', "line 2: this is not JSON"),
        ("c.jsonl", '{"input": "a", "expected_agent": ["B"]}', "line 1: .*`expected_agent`"),
        ("c.jsonl", "[1]", "line 1: a case is an object"),
        ("c.yaml", "- input: a\n  expected_agent: B\n  input: c", "line 1: input is given twice"),
        ("c.yaml", "- input: a\n- input: b: c\n", "line 2: mapping values"),
        ("c.yaml", "input: a", "must hold a list"),
        ("c.xlsx", "", "Save it as .csv"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause_and_line(load, name, text, message):
    with pytest.raises(UserError, match=message):
        load(text, name)


@pytest.mark.parametrize("name", ["c.csv", "c.tsv", "c.jsonl", "c.yaml"])
def test_added_cases_read_back_unchanged(tmp_path, name):
    texts = ["=1+1", "'=1", "'tis", '- "退款";\n\n@😀\0\u2028\x85.', "no"]
    for text in texts:
        append_case(tmp_path / name, {"input": text, "expected_agent": "A", "history": ["+x"]})
    cases = load_cases(tmp_path / name)
    assert [(case.input, case.history) for case in cases] == [(text, ["+x"]) for text in texts]


def test_a_case_added_to_a_table_follows_its_columns_and_is_no_formula(tmp_path):
    (path := tmp_path / "c.csv").write_text("Title\nExpected agent;Input\nA;hi")
    append_case(path, {"input": "=cmd()", "expected_agent": "B", "note": "n"})
    assert path.read_text().endswith('A;hi\n"B";"\'=cmd()"\n')
    with pytest.raises(UserError, match="column called history"):
        append_case(path, {"input": "a", "history": ["b"]})


@pytest.mark.parametrize("text", ["[{input: hi, expected_agent: A}]\n", "cases:\n- input: hi\n"])
def test_a_yaml_file_that_a_case_would_break_is_left_alone(tmp_path, text):
    (path := tmp_path / "cases.yaml").write_text(text)
    with pytest.raises(UserError, match="Cannot add to"):
        append_case(path, {"input": "more", "expected_agent": "A"})
    assert path.read_text() == text
