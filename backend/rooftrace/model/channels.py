"""The channels of the network's answer. Training targets begin with the same three."""

BUILDING, EDGE, ROAD = range(3)
