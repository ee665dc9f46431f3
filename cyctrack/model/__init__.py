"""The network: one encoder and one correlation lookup, shared by a dense and a point head."""
