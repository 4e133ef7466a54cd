"""Keeps pods off spot nodes unless they are marked as restartable, and prefers cheap nodes."""

from dataclasses import dataclass

import numpy as np

from maar.plugin import Mask, Nodes, Plugin, Pod, Scores


@dataclass
class Spot(Plugin):
    price_label: str = "example.com/cents-per-hour"
    filter_reason = "a spot node, and the pod is not restartable"

    def filter(self, pod: Pod, nodes: Nodes) -> Mask | None:
        if pod.labels.get("example.com/restartable") == "true":
            return None
        return np.isin(nodes.label("karpenter.sh/capacity-type"), ["spot"], invert=True)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        prices = nodes.label(self.price_label)
        return -np.where(np.char.isdecimal(prices), prices, "1000").astype(np.float64)
