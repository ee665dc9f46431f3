"""Writing tracks, flow, masks and movies."""
