"""Structural analysis of the sparsity pattern of a system matrix."""

from collections.abc import Iterable

from nmpy.engine.core.layout import ABSENT


class CompartmentGraph:
    """The directed graph in which matrix entry (i, j) is an edge from compartment j to compartment i."""

    def __init__(self, size: int, entries: Iterable[tuple[int, int]]) -> None:
        self.size = size
        # Per compartment: its direct predecessors (`sources`) and its ancestors (`upstream`), including
        # itself.
        self.sources = [{target} for target in range(size)]
        for target, source in entries:
            self.sources[target].add(source)
        searches = [self._search_upstream(target) for target in range(size)]
        self.upstream = [set(search) for search in searches]
        self.depth = max((distance for search in searches for distance in search.values()), default=0)

        # The strongly connected components, in topological order.
        self.blocks: list[list[int]] = []
        for root in sorted(range(size), key=lambda target: len(self.upstream[target])):
            component = [compartment for compartment in searches[root] if root in self.upstream[compartment]]
            if root == min(component):
                self.blocks.append(component)

    def _search_upstream(self, target: int) -> dict[int, int]:
        """Return the path length from each ancestor of `target`, in breadth-first order."""
        distances = {target: 0}
        queue = [target]
        for node in queue:
            for source in sorted(self.sources[node] - distances.keys()):
                distances[source] = distances[node] + 1
                queue.append(source)
        return distances

    def compute_lu_pattern(self) -> tuple[list[set[int]], list[set[int]]]:
        """Return each row's column indices in the strictly lower and upper LU factors, including fill-in."""
        lower: list[set[int]] = []
        upper: list[set[int]] = []
        for row, sources in enumerate(self.sources):
            columns = set(sources)
            for previous in range(row):
                if previous in columns:
                    columns |= upper[previous]
            lower.append({column for column in columns if column < row})
            upper.append({column for column in columns if column > row})
        return lower, upper

    def find_parents(self) -> list[int] | None:
        """Return each compartment's parent in the tree rooted at the first compartment of its block.

        Return None unless every block is a tree of bidirectional edges, as in mammillary and catenary
        systems.
        """
        parents = [ABSENT] * self.size
        for block in self.blocks:
            for position, compartment in enumerate(block[1:], start=1):
                previous = block[:position]
                sources = [other for other in previous if other in self.sources[compartment]]
                targets = [other for other in previous if compartment in self.sources[other]]
                if len(sources) != 1 or sources != targets:
                    return None
                parents[compartment] = sources[0]
        return parents
