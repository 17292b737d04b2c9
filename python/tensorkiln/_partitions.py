from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Operator:
    """One of the source model's."""

    index: int
    op: str
    name: str


@dataclass(frozen=True)
class Partitions:
    """Where a model's operators run. Without `offload` there are no partitions, and nothing is listed."""

    backend: str | None = None
    offloaded: list[list[Operator]] = field(default_factory=list)
    """The operators of each partition."""
    left: dict[Operator, str] = field(default_factory=dict)
    """Those that Tensorkiln's own kernels run, and why."""
    device_share: float = 0.0
    """How much of the default signature's arithmetic runs on a GPU, of all that does not depend on run-time shapes."""

    @property
    def count(self) -> int:
        """The number of partitions."""
        return len(self.offloaded)

    def __len__(self) -> int:
        return self.count


def read_partitions(summary: dict[str, Any]) -> Partitions:
    if "partitions" not in summary:
        return Partitions()
    account = summary["partitions"]
    operators = [Operator(**node) for node in summary["nodes"]]
    device_flops = account.get("flops", 0)
    return Partitions(
        account["backend"],
        [[operators[node] for node in nodes] for nodes in account["offloaded"]],
        {operators[item["node"]]: item["reason"] for item in account["left"]},
        device_flops / max(device_flops + summary["flops"], 1),
    )
