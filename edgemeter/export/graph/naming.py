"""Names for a file's tensors that say which PyTorch module they came from."""

from collections import Counter

import onnx_ir as ir

from edgemeter.export.graph.nodes import origin_of


class Names:
    """Hands out names that are unique within one file."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def unique(self, wanted: str) -> str:
        """`wanted`, with a number after it if it is taken."""
        name = wanted
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name

    def for_node(self, node: ir.Node, operator: str) -> str:
        """A unique name of the form "module/operator"."""
        module = origin_of(node).module
        return self.unique(f"{module}/{operator}" if module else operator)
