import subprocess
from xml.etree import ElementTree

from batonpass import Agent, Handoff, draw_graph, function_tool, handoff
from batonpass.agent.graph import edges, reachable_agents


@function_tool
def lookup() -> str:
    return "found"


def desk():
    """Triage -> Refund -> Triage, Triage -> Orders, and Refund uses Judge as a tool."""
    refund = Agent("Refund", tools=[lookup, Agent("Judge").as_tool("judge", "Judges.")])
    triage = Agent("Triage", handoffs=[refund, handoff(Agent("Orders"), "orders")])
    refund.handoffs.append(triage)
    return triage


def drawn(agent):
    """The labels and arrows that Graphviz itself finds in the drawing."""
    source = draw_graph(agent).source.encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True).stdout
    groups = ElementTree.fromstring(svg).findall(".//{*}g")
    labels = [
        "\n".join(line.text for line in group.findall("{*}text"))
        for group in groups
        if group.get("class") == "node"
    ]
    return labels, {g.find("{*}title").text for g in groups if g.get("class") == "edge"}


def test_reachable_agents_come_once_each_nearest_first():
    assert [each.name for each in reachable_agents(desk())] == [
        "Triage",
        "Refund",
        "Orders",
        "Judge",
    ]


def test_agents_that_are_equal_are_still_two():
    assert len(reachable_agents(Agent("A", handoffs=[Agent("B"), Agent("B")]))) == 3


def test_edges_name_what_the_model_calls():
    found = [(edge.kind, edge.tool_name, edge.target_name) for edge in edges(desk().handoffs[0])]
    assert found == [("handoff", "transfer_to_triage", "Triage"), ("tool", "judge", "Judge")]


def test_a_handoff_built_by_hand_has_a_name_and_no_target():
    agent = Agent("A", handoffs=[Handoff("go", "Go.", {}, None, "Elsewhere")])
    assert reachable_agents(agent) == [agent]
    assert "A->Elsewhere" in drawn(agent)[1]


def test_the_drawing_shows_handoffs_tools_and_where_a_run_can_end():
    assert drawn(desk())[1] == {
        "__start__->Triage",
        "Triage->Refund",
        "Refund->Triage",
        "Refund->lookup",
        "lookup->Refund",
        "Refund->judge",
        "judge->Refund",
        "Triage->Orders",
        "Orders->__end__",
    }


def test_any_name_is_drawn_as_text_and_namesakes_stay_apart():
    names = ['退款 "x" -> y', "ends in \\", "\\N", "two\nlines", "lookup", "__end__"]
    labels, _ = drawn(Agent("A", tools=[lookup], handoffs=[Agent(name) for name in names]))
    assert sorted(labels) == sorted([*names, "A", "lookup", "__start__", "__end__"])


def test_a_filename_saves_only_a_png(tmp_path):
    draw_graph(desk(), str(tmp_path / "desk"))
    [saved] = tmp_path.iterdir()
    assert (saved.name, saved.read_bytes()[:4]) == ("desk.png", b"\x89PNG")
