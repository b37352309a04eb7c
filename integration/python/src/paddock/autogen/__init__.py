"""An AutoGen code executor that runs each code block through Paddock."""

try:
    import autogen_core  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "paddock.autogen needs autogen-core: install this package with its `autogen` extra"
    ) from missing

from ._executor import PaddockCodeExecutor, PaddockCodeExecutorConfig, PaddockCodeResult

__all__ = ["PaddockCodeExecutor", "PaddockCodeExecutorConfig", "PaddockCodeResult"]
