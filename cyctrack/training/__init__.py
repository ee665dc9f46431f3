"""Training without labels: walks that must come home, along real or known legs."""
