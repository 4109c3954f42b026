"""Walks a script's tree and notes every part that could run, in every state the shell could be in.

Both sides of each branch are taken. A node that is not understood is a part that asks, and the
commands inside it are still noted, so that a deny holds there too.
"""

from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from cockpit.policy.builtins import assign, open_redirects, run_simple
from cockpit.policy.expansion import Expander
from cockpit.policy.outline import read_script
from cockpit.policy.paths import Paths
from cockpit.policy.syntax import Effort, Script, Simple, Snippet, check_nesting
from cockpit.policy.values import (
    ANYTHING,
    EVERYTHING,
    LISTED,
    MARKS,
    Argument,
    Flow,
    Part,
    Shells,
    ShellState,
    agreed,
    merged,
    widened,
)

MAX_ITERATIONS = 64


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def follow(command: str, paths: Paths, parts: list[Part]) -> None:
    """Adds to `parts`, which keeps what was found if this raises OverLimit or TooIntricate."""
    interpreter = _Interpreter(paths, parts)
    script = read_script(command, interpreter.budget)
    if MARKS.search(command):
        script.problem = "it has a code point that is not a character"
    interpreter.run_script(script, ShellState(paths.place.cwd), stdin="")


class _Interpreter:
    def __init__(self, paths: Paths, parts: list[Part]) -> None:
        self.paths = paths
        self.parts = parts
        self.budget = Effort()
        self.iterations = 200
        self.depth = 0

    def note(self, part: Part) -> None:
        self.parts.append(part)

    def run_text(self, text: str, shell: ShellState, source: Snippet, stdin: str) -> str:
        return self.run_script(read_script(text, self.budget, self.depth, source), shell, stdin)

    def run_script(self, script: Script, shell: ShellState, stdin: str = ANYTHING) -> str:
        self.budget.spend(20 + len(script.outline))
        return _Walk(self, script).run(shell, stdin)


class _Walk:
    def __init__(self, interpreter: _Interpreter, script: Script) -> None:
        self.interpreter = interpreter
        self.script = script
        self.reached: set[int] = set()
        self.jumps: list[ShellState] = []

    def run(self, shell: ShellState, stdin: str) -> str:
        script = self.script
        root = Parser(_language()).parse(script.outline.encode()).root_node
        problem = script.problem or ("bash would not accept its syntax" if root.has_error else "")
        flow = Flow((shell,), ()) if root.has_error else self.visit(root, (shell,), stdin)
        if missed := [simple for at, simple in script.simples.items() if at not in self.reached]:
            problem = problem or "its syntax is not understood"
        if problem:
            self.interpreter.note(Part(script.source, concern=problem))
        for simple in missed:
            if simple.is_head:
                for word in simple.words:
                    self._expander(simple, shell).text(word)
            else:
                flow = self._simple(simple, flow.either or (shell,), ANYTHING)
        return flow.printed

    def visit(self, node: Node, shells: Shells, stdin: str) -> Flow:
        if node.type == "command" and node.text == b"w":
            return self._simple(self._at(node), shells, stdin)
        self.interpreter.depth += 1
        check_nesting(self.interpreter.depth)
        flow = self._compound(node, shells, stdin)
        self.interpreter.depth -= 1
        return flow

    def _compound(self, node: Node, shells: Shells, stdin: str) -> Flow:
        match node.type:
            case "program" | "compound_statement" | "do_group" | "else_clause":
                return self._sequence(node.children, shells, stdin)
            case "subshell":
                return Flow(shells, shells, self._sequence(node.children, shells, stdin).printed)
            case "list" | "pipeline" | "redirected_statement" | "negated_command":
                return self._chain(node, shells, stdin)
            case "if_statement":
                return self._if(node, shells, stdin)
            case "for_statement":
                return self._for(node, shells, stdin)
            case "while_statement":
                return self._repeat(node.children, shells, stdin)
            case "case_statement":
                return self._case(node, shells, stdin)
            case "function_definition":
                return self._function(node, shells)
        self.interpreter.note(Part(self.script.source, concern="its syntax is not understood"))
        return Flow(shells, shells)

    def _at(self, node: Node) -> Simple:
        self.reached.add(node.start_byte)
        return self.script.simples[node.start_byte]

    def _simple(self, simple: Simple, shells: Shells, stdin: str) -> Flow:
        self.interpreter.budget.spend(sum(30 + len(shell.variables) for shell in shells))
        outcomes = [run_simple(simple, shell, stdin, self.interpreter) for shell in shells]
        self.jumps += [shell for outcome in outcomes if outcome.jumps for shell in outcome.succeeded]
        return Flow(
            merged(shell for outcome in outcomes for shell in outcome.succeeded),
            merged(shell for outcome in outcomes for shell in outcome.failed),
            agreed(outcome.printed for outcome in outcomes),
        )

    def _sequence(self, nodes: list[Node], shells: Shells, stdin: str) -> Flow:
        flow = Flow(shells, ())
        printed: list[str] = []
        for node in nodes:
            if node.is_named:
                shells = flow.either or shells
                flow = self.visit(node, shells, stdin if not printed else _rest_of(stdin))
                printed.append(flow.printed)
            elif node.type == "&":
                flow = Flow(shells, ())
        return flow._replace(printed=printed[0] if len(printed) == 1 else _mixed(printed))

    def _chain(self, node: Node, shells: Shells, stdin: str) -> Flow:
        """Pipelines joined by `&&` and `||`. The grammar's own grouping of these is not always bash's."""
        pipelines: list[tuple[str, list[Node]]] = [("", [])]
        for leaf in _flattened(node):
            if leaf.type in ("&&", "||"):
                pipelines.append((leaf.type, []))
            else:
                pipelines[-1][1].append(leaf)
        flow, printed = Flow(shells, ()), []
        for operator, leaves in pipelines:
            entering = flow.failed if operator == "||" else flow.succeeded
            result = self._pipeline(leaves, entering or shells, _rest_of(stdin) if operator else stdin)
            printed.append(result.printed)
            if operator == "||":
                flow = Flow(merged(flow.succeeded + result.succeeded), result.failed)
            else:
                flow = Flow(result.succeeded, merged(flow.failed + result.failed))
        return flow._replace(printed=printed[0] if len(printed) == 1 else _mixed(printed))

    def _pipeline(self, leaves: list[Node], shells: Shells, stdin: str) -> Flow:
        stages = [
            index for index, leaf in enumerate(leaves) if leaf.is_named and leaf.type != "file_redirect"
        ]
        flow = Flow(shells, shells, stdin)
        for index in stages:
            stdin = flow.printed
            for after in leaves[index + 1 : index + 2]:
                if after.type == "file_redirect":
                    simple = self._at(after.children[-1])
                    stdin = agreed(
                        open_redirects(simple, self._expander(simple, shell), stdin) for shell in shells
                    )
            flow = self.visit(leaves[index], shells, stdin)
        if len(stages) > 1:
            return Flow(shells, shells, flow.printed)
        negated = sum(leaf.type == "!" for leaf in leaves) % 2
        return Flow(flow.failed, flow.succeeded) if negated else flow

    def _if(self, node: Node, shells: Shells, stdin: str) -> Flow:
        ends: Shells = ()
        stdin = _rest_of(stdin)
        clauses = [child for child in node.children if child.type.endswith("_clause")]
        for clause in [node, *clauses]:
            children = [child for child in clause.children if not child.type.endswith("_clause")]
            then = next((index for index, child in enumerate(children) if child.type == "then"), 0)
            test = self._sequence(children[:then], shells, stdin)
            ends += self._sequence(children[then:], test.succeeded or shells, stdin).either
            shells = test.failed or shells
        ends = merged(ends + shells)
        return Flow(ends, ends)

    def _for(self, node: Node, shells: Shells, stdin: str) -> Flow:
        head = self._at(node.named_children[0])
        ends, printed = shells, []
        name = self._expander(head, shells[0]).text(head.words[0]).text
        values = dict.fromkeys(
            value
            for shell in shells
            for word in head.words[2:]
            for value in self._expander(head, shell).arguments(word)
        )
        self.interpreter.iterations -= len(values)
        too_many = len(values) > MAX_ITERATIONS or (len(values) > 1 and self.interpreter.iterations < 0)
        for value in [Argument(ANYTHING)] if too_many or not values else values:
            entering = merged(assign(name, value, self._expander(head, shell)) for shell in ends)
            flow = self._repeat(node.named_children[-1:], entering, stdin)
            ends = flow.either
            printed.append(flow.printed)
        ends = merged(ends + shells)
        return Flow(ends, ends, _mixed(printed))

    def _repeat(self, nodes: list[Node], shells: Shells, stdin: str) -> Flow:
        """Follows a loop until it brings no new state, forgetting what keeps changing."""
        for turn in range(MAX_ITERATIONS):
            jumps = len(self.jumps)
            test = self._sequence(nodes[:-1], shells, _rest_of(stdin))
            flow = self.visit(nodes[-1], test.either or shells, _rest_of(stdin))
            reached = merged((*shells, *test.either, *flow.either, *self.jumps[jumps:]))
            reached = (widened(reached),) if turn > 1 else reached
            if set(reached) == set(shells):
                break
            shells = reached
        return Flow(shells, shells, _mixed([flow.printed]))

    def _case(self, node: Node, shells: Shells, stdin: str) -> Flow:
        ends = shells
        for child in node.named_children:
            head = self._at(child)
            for shell in shells:
                for word in head.words:
                    self._expander(head, shell).text(word)
            if child.type == "case_item":
                ends += self._sequence(child.named_children[1:], shells, _rest_of(stdin)).either
        return Flow(merged(ends), merged(ends))

    def _function(self, node: Node, shells: Shells) -> Flow:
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
                self._simple(self._at(child.children[-1]), shells, ANYTHING)
            else:
                self.visit(child, shells, ANYTHING)
        return Flow(shells, shells)

    def _expander(self, simple: Simple, shell: ShellState) -> Expander:
        return Expander(self.interpreter, shell, simple.source)


def _flattened(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in ("list", "pipeline", "redirected_statement", "negated_command"):
            pending += reversed(node.children)
        else:
            yield node


def _mixed(outputs: list[str]) -> str:
    return LISTED if {output.strip() for output in outputs} - {""} == {LISTED} else ANYTHING


def _rest_of(stdin: str) -> str:
    """What is left of an input that another command may have read from."""
    return stdin if stdin in ("", LISTED, EVERYTHING) else ANYTHING
