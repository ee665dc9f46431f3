"""Reading marks from our own and other tools' point files, and writing them to ours."""
