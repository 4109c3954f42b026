"""Walks a script's tree and notes every part that could run, in every folder the shell could be in.

Both sides of each branch are taken. A node that is not understood is a part that asks, and the
commands inside it are still noted, so that a deny holds there too.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from cockpit.policy.builtins import Flow, Folders, assign, merged, run_simple
from cockpit.policy.expansion import Expander
from cockpit.policy.outline import read_script
from cockpit.policy.paths import Paths
from cockpit.policy.redirects import open_redirects
from cockpit.policy.syntax import Effort, Script, Simple, Snippet, check_nesting
from cockpit.policy.values import ANYTHING, EVERYTHING, LISTED, MARKS, Argument, Part

MAX_TURNS = 8


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def follow(command: str, paths: Paths, parts: list[Part]) -> None:
    """Adds to `parts`, which keeps what was found if this raises OverLimit or TooIntricate."""
    interpreter = _Interpreter(paths, parts)
    script = read_script(command, interpreter.budget)
    if MARKS.search(command):
        script.problem = "it has a code point that is not a character"
    interpreter.run_script(script, paths.place.cwd, stdin="")


class _Interpreter:
    def __init__(self, paths: Paths, parts: list[Part]) -> None:
        self.paths = paths
        self.parts = parts
        self.budget = Effort()
        self.assigned: dict[str, list[Argument]] = {}
        self.spare_guesses = 500
        self.depth = 0

    def note(self, part: Part) -> None:
        self.parts.append(part)

    def run_text(self, text: str, cwd: str, source: Snippet, stdin: str) -> str:
        return self.run_script(read_script(text, self.budget, self.depth, source), cwd, stdin)

    def run_script(self, script: Script, cwd: str, stdin: str = ANYTHING) -> str:
        self.budget.spend(20 + len(script.outline))
        return _Walk(self, script).run(cwd, stdin)


class _Walk:
    def __init__(self, interpreter: _Interpreter, script: Script) -> None:
        self.interpreter = interpreter
        self.script = script
        self.reached: set[int] = set()
        self.jumps: list[str] = []

    def run(self, cwd: str, stdin: str) -> str:
        script = self.script
        root = Parser(_language()).parse(script.outline.encode()).root_node
        problem = script.problem or ("bash would not accept its syntax" if root.has_error else "")
        flow = Flow((cwd,), ()) if root.has_error else self.visit(root, (cwd,), stdin)
        if missed := [simple for at, simple in script.simples.items() if at not in self.reached]:
            problem = problem or "its syntax is not understood"
        if problem:
            self.interpreter.note(Part(script.source, concern=problem))
        for simple in missed:
            if simple.is_head:
                self._head(simple, (cwd,))
            else:
                flow = self._simple(simple, flow.either or (cwd,), ANYTHING)
        return flow.printed

    def visit(self, node: Node, folders: Folders, stdin: str) -> Flow:
        if node.type == "command" and node.text == b"w":
            return self._simple(self._at(node), folders, stdin)
        self.interpreter.depth += 1
        check_nesting(self.interpreter.depth)
        flow = self._compound(node, folders, stdin)
        self.interpreter.depth -= 1
        return flow

    def _compound(self, node: Node, folders: Folders, stdin: str) -> Flow:
        match node.type:
            case "program" | "compound_statement" | "do_group" | "else_clause":
                return self._sequence(node.children, folders, stdin)
            case "subshell":
                return Flow(folders, folders, self._sequence(node.children, folders, stdin).printed)
            case "list" | "pipeline" | "redirected_statement" | "negated_command":
                return self._chain(node, folders, stdin)
            case "if_statement" | "elif_clause" | "case_statement" | "case_item":
                return self._branches(node, folders, stdin)
            case "for_statement" | "while_statement":
                return self._loop(node, folders, stdin)
            case "function_definition":
                return self._function(node, folders)
        self.interpreter.note(Part(self.script.source, concern="its syntax is not understood"))
        return Flow(folders, folders)

    def _at(self, node: Node) -> Simple:
        self.reached.add(node.start_byte)
        return self.script.simples[node.start_byte]

    def _simple(self, simple: Simple, folders: Folders, stdin: str) -> Flow:
        flows = [run_simple(simple, expander, stdin) for expander in self._tries(simple, folders)]
        printed = dict.fromkeys(flow.printed for flow in flows)
        self.jumps += [cwd for flow in flows if flow.jumps for cwd in flow.succeeded]
        return Flow(
            merged(cwd for flow in flows for cwd in flow.succeeded),
            merged(cwd for flow in flows for cwd in flow.failed),
            _agreed(printed) if len(folders) > 1 else "\n".join(printed),
        )

    def _head(self, head: Simple, folders: Folders) -> None:
        for expander in self._tries(head, folders):
            for word in head.words:
                expander.text(word)

    def _sequence(self, nodes: list[Node], folders: Folders, stdin: str) -> Flow:
        flow = Flow(folders, ())
        printed: list[str] = []
        for node in nodes:
            if node.is_named:
                folders = flow.either or folders
                flow = self.visit(node, folders, stdin if not printed else _rest_of(stdin))
                printed.append(flow.printed)
            elif node.type == "&":
                flow = Flow(folders, ())
        return flow._replace(printed=printed[0] if len(printed) == 1 else _mixed(printed))

    def _chain(self, node: Node, folders: Folders, stdin: str) -> Flow:
        """Pipelines joined by `&&` and `||`. The grammar's own grouping of these is not always bash's."""
        pipelines: list[tuple[str, list[Node]]] = [("", [])]
        for leaf in _flattened(node):
            if leaf.type in ("&&", "||"):
                pipelines.append((leaf.type, []))
            else:
                pipelines[-1][1].append(leaf)
        flow, printed = Flow(folders, ()), []
        for operator, leaves in pipelines:
            entering = flow.failed if operator == "||" else flow.succeeded
            result = self._pipeline(leaves, entering or folders, _rest_of(stdin) if operator else stdin)
            printed.append(result.printed)
            if operator == "||":
                flow = Flow(merged(flow.succeeded + result.succeeded), result.failed)
            else:
                flow = Flow(result.succeeded, merged(flow.failed + result.failed))
        return flow._replace(printed=printed[0] if len(printed) == 1 else _mixed(printed))

    def _pipeline(self, leaves: list[Node], folders: Folders, stdin: str) -> Flow:
        stages = [
            index for index, leaf in enumerate(leaves) if leaf.is_named and leaf.type != "file_redirect"
        ]
        flow = Flow(folders, folders, stdin)
        for index in stages:
            stdin = flow.printed
            for after in leaves[index + 1 : index + 2]:
                if after.type == "file_redirect":
                    simple = self._at(after.children[-1])
                    stdin = _agreed(
                        open_redirects(simple, each, stdin) for each in self._tries(simple, folders)
                    )
            flow = self.visit(leaves[index], folders, stdin)
        if len(stages) > 1:
            return Flow(folders, folders, flow.printed)
        negated = sum(leaf.type == "!" for leaf in leaves) % 2
        return Flow(flow.failed, flow.succeeded) if negated else flow

    def _branches(self, node: Node, folders: Folders, stdin: str) -> Flow:
        """Any of the commands in it may run, or not."""
        for child in node.named_children:
            if (
                (head := self.script.simples.get(child.start_byte))
                and head.is_head
                and child.type != "case_item"
            ):
                self._head(self._at(child), folders)
            else:
                folders = merged(folders + self.visit(child, folders, _rest_of(stdin)).either)
        return Flow(folders, folders)

    def _loop(self, node: Node, folders: Folders, stdin: str) -> Flow:
        """Goes round again while that brings a new folder, and once more if it sets a variable."""
        body = list(node.named_children)
        if node.type == "for_statement":
            head = self._at(body.pop(0))
            for expander in self._tries(head, folders):
                values = [value for word in head.words[2:] for value in expander.arguments(word)]
                for value in values or [Argument(ANYTHING)]:
                    assign(expander.text(head.words[0]).text, value, expander)
        for turn in range(MAX_TURNS):
            before, assigned, jumps = folders, dict(self.interpreter.assigned), len(self.jumps)
            test = self._sequence(body[:-1], folders, _rest_of(stdin))
            flow = self.visit(body[-1], test.either or folders, _rest_of(stdin))
            folders = merged((*folders, *test.either, *flow.either, *self.jumps[jumps:]))
            folders = (_agreed(folders),) if turn > 1 else folders
            if folders == before and (turn or assigned == self.interpreter.assigned):
                break
        return Flow(folders, folders, _mixed([flow.printed]))

    def _function(self, node: Node, folders: Folders) -> Flow:
        head = self._at(node.named_children[0])
        inside = [s for at, s in self.script.simples.items() if node.start_byte < at < node.end_byte]
        calls = sum(simple is not head and simple.words[:1] == head.words[:1] for simple in inside)
        forks = {"|", "&"} & set(self.script.outline[node.start_byte : node.end_byte].split())
        denial = "a function that starts copies of itself is a fork bomb" if calls > 1 and forks else ""
        self.interpreter.note(
            Part(head.source, concern="a function can stand in for any program", denial=denial)
        )
        for child in node.named_children[1:]:
            if child.type == "file_redirect":
                self._simple(self._at(child.children[-1]), folders, ANYTHING)
            else:
                self.visit(child, folders, ANYTHING)
        return Flow(folders, folders)

    def _tries(self, simple: Simple, folders: Folders) -> Iterator[Expander]:
        for cwd in folders:
            expander = Expander(self.interpreter, cwd, simple.source)
            for _ in expander.each_guess():
                self.interpreter.budget.spend(30)
                yield expander


def _flattened(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in ("list", "pipeline", "redirected_statement", "negated_command"):
            pending += reversed(node.children)
        else:
            yield node


def _agreed(texts: Iterable[str]) -> str:
    distinct = set(texts)
    return distinct.pop() if len(distinct) == 1 else EVERYTHING if EVERYTHING in distinct else ANYTHING


def _mixed(outputs: list[str]) -> str:
    return LISTED if {output.strip() for output in outputs} - {""} == {LISTED} else ANYTHING


def _rest_of(stdin: str) -> str:
    """What is left of an input that another command may have read from."""
    return stdin if stdin in ("", LISTED, EVERYTHING) else ANYTHING
