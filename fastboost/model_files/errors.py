"""What `save` and `load` raise."""


class ModelFileError(ValueError):
    """A file cannot be opened as a model."""


class UntrustedTypesError(ModelFileError, TypeError):
    """A file uses classes or functions that the caller has not vouched for. `types` lists their names."""

    def __init__(self, types: list[str]) -> None:
        super().__init__(types)
        self.types = types

    def __str__(self) -> str:
        return (
            "The file uses untrusted types, whose code could run if it were opened. "
            f"If you trust every one of them, pass trusted={self.types}."
        )


class UnsavableError(TypeError, ValueError):
    """Some part of a model could not be restored from a file."""
