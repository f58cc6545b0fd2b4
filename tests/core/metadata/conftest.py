from tests.support.metadata import folder

__all__ = ["folder"]
