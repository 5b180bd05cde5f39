"""GML, GraphML and node-link JSON, read into plain lists.

networkx's readers are not used: they refuse the parallel links of most Topology Zoo files, and they lose the
order of the links, which breaks ties between routes.
"""

import html
import re
from typing import Any, NamedTuple
from xml.etree import ElementTree

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.fields import is_workbook
from mpfl_sim.inputs.json_text import is_json, read_object

Attributes = dict[str, Any]

_GML_TOKEN = re.compile(r'#[^\n]*|"[^"]*"|[\[\]"]|[^\s\[\]"]+')


class RawLink(NamedTuple):
    source: str
    target: str
    attributes: Attributes
    directed: bool = False


class RawGraph(NamedTuple):
    nodes: list[tuple[str, Attributes]]
    links: list[RawLink]
    warnings: tuple[Note, ...] = ()


Ends = tuple[str, str]  # the attributes that hold a link's source and target


def parse_graph(file: InputFile, ends: Ends) -> RawGraph | None:
    """None for a file in none of these formats."""
    if is_workbook(file):
        return None
    text = file.text.lstrip()
    if file.name.lower().endswith(".graphml") or text.startswith("<"):
        return _graphml(text, ends)
    if is_json(file):
        return node_link(document, ends) if (document := read_object(file)) and "nodes" in document else None
    return _gml(file.text, ends) if re.search(r"(?i)\bgraph\s*\[", text) else None


def node_link(document: dict[str, Any], ends: Ends) -> RawGraph:
    nodes, edges = document.get("nodes"), document.get("edges", document.get("links"))
    if not isinstance(nodes, list) or not isinstance(edges, list):
        raise InputError(
            'node-link JSON needs a list "nodes" and a list "edges" or "links". Write it with networkx.node_link_data.'
        )
    if not any(isinstance(node, dict) and "id" in node for node in nodes):
        # The links then name the nodes, or else count their places.
        names = {node["name"] for node in nodes if isinstance(node, dict) and isinstance(node.get("name"), str)}
        used = [edge.get(end) for edge in edges if isinstance(edge, dict) for end in ends]
        named = any(isinstance(end, str) and not end.isdecimal() and end in names for end in used)
        nodes = [
            {"id": node.get("name") if named else k, **node} if isinstance(node, dict) else node
            for k, node in enumerate(nodes)
        ]
    graph = _graph(nodes, edges, document.get("directed"), ends)
    ids = [node for node, _ in graph.nodes]
    named_ends, places = {end for link in graph.links for end in link[:2]}, {str(k): node for k, node in enumerate(ids)}
    if named_ends <= set(ids) or not named_ends <= places.keys():
        return graph
    # D3's form, in which links count places in the list of nodes.
    links = [link._replace(source=places[link.source], target=places[link.target]) for link in graph.links]
    text = "Not all the links fit the nodes' ids, so they count places in the list, from 0. If not so, correct the ids."
    return RawGraph(graph.nodes, links, (Note("file-links-by-place", text),) if named_ends & set(ids) else ())


def _graph(nodes: list[Any], edges: list[Any], directed: object, ends: Ends) -> RawGraph:
    def field(item: Any, key: str, place: str) -> str:
        if not isinstance(item, dict) or item.get(key) is None:
            raise InputError(f"it has no {quoted(key)}. Add one.", place)
        value = item[key]
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    def link(number: int, edge: Any) -> RawLink:
        source, target = (field(edge, end, f"link {number}") for end in ends)
        own = str(edge.get("directed", directed)).lower() in ("1", "true", "directed")
        return RawLink(source, target, {key: value for key, value in edge.items() if key not in ends}, own)

    return RawGraph(
        [(field(node, "id", f"node {k}"), node) for k, node in enumerate(nodes, 1)],
        [link(k, edge) for k, edge in enumerate(edges, 1)],
    )


def _gml(text: str, ends: Ends) -> RawGraph:
    graphs = [value for key, value in _gml_pairs(text) if key.lower() == "graph" and isinstance(value, list)]
    if len(graphs) != 1:
        raise InputError(f"the file holds {len(graphs)} graphs. Keep exactly one.")

    def items(kind: str) -> list[Attributes | None]:
        found = (value for key, value in graphs[0] if key.lower() == kind)
        return [_gml_attributes(value) if isinstance(value, list) else None for value in found]

    return _graph(items("node"), items("edge"), {k.lower(): v for k, v in graphs[0]}.get("directed"), ends)


def _gml_attributes(pairs: list[tuple[str, Any]]) -> Attributes:
    """A repeated key is GML's way to write a list."""
    values: dict[str, list[Any]] = {}
    for key, value in pairs:
        if not isinstance(value, list):
            values.setdefault(key, []).append(value)
    return {key: found[0] if len(found) == 1 else found for key, found in values.items()}


def _gml_pairs(text: str) -> list[tuple[str, Any]]:
    """The file's (key, value) pairs. A value is text, or a list of such pairs."""
    stack: list[list[tuple[str, Any]]] = [[]]
    key = None
    for match in _GML_TOKEN.finditer(text):
        token = match[0]
        if token.startswith("#"):
            continue
        if key is None and token == "]" and len(stack) > 1:
            stack.pop()
        elif key is None and re.fullmatch(r"[^\W\d][\w.-]*", token):
            key = token
        elif key is None or token in ("]", '"'):
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(
                f"{quoted(token)} is out of place in GML. Give each key one value, with text in quotes.",
                f"line {line}",
            )
        else:
            value: Any = [] if token == "[" else _unescape(token.strip('"'))
            stack[-1].append((key, value))
            if token == "[":
                stack.append(value)
            key = None
    if key is not None or len(stack) > 1:
        raise InputError('the file ends before its last "]". It may be cut short: export it again.')
    return stack[0]


def _unescape(text: str) -> str:
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)


def _graphml(text: str, ends: Ends) -> RawGraph:
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not valid XML ({error}). Correct it, or export the file again.") from None
    graphs = root.findall("{*}graph")
    if len(graphs) != 1 or root.find(".//{*}hyperedge") is not None:
        raise InputError("this is not GraphML with one graph and no hyperedges. Export it as such.")
    keys = root.findall("{*}key")

    def items(kind: str) -> list[Attributes]:
        # Some programs number the keys of nodes and of edges apart, so those of this kind come last and win.
        own = [key for key in keys if key.get("for", "all") in (kind, "all")]
        names = {key.get("id"): key.get("attr.name") or key.get("id") for key in (*keys, *own)}
        for key in own:
            if names[key.get("id")] != (key.get("attr.name") or key.get("id")):
                raise InputError(f"two keys have the id {quoted(key.get('id'))}. Give each its own.")
        defaults = {names[key.get("id")]: key.findtext("{*}default") for key in own}
        found = []
        for element in graphs[0].iterfind(f".//{{*}}{kind}"):
            given = {names.get(d.get("key"), d.get("key")): d.text for d in element.findall("{*}data")}
            drawn = {"label": element.findtext("{*}data//{*}NodeLabel")}  # yEd keeps names in the drawing
            layers = (defaults, drawn, given, element.attrib)
            found.append({str(k): v for layer in layers for k, v in layer.items() if v is not None})
        return found

    return _graph(items("node"), items("edge"), graphs[0].get("edgedefault"), ends)
