"""One screen, page or dialog a file."""
