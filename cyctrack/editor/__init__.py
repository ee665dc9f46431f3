"""`cyctrack edit`: a page to click, watch and correct in, and the thin server behind it."""
