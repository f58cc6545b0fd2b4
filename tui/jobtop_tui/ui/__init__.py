"""The Textual app. Outside this package, Textual is imported only for type annotations."""
