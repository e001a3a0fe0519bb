"""Numba's compiler, less the work that kernels have no use for."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# These search all the code for closures and array expressions, which no kernel has.
_IDLE_PASSES = "InlineClosureLikes", "NopythonRewrites"


class _HelperCode(JITCodeLibrary):
    def _finalize_final_module(self: Any) -> None:
        """A helper is only ever inlined. Under this linkage, LLVM makes no machine code for it."""
        linkages = [(one, one.linkage) for one in self._final_module.functions if not one.is_declaration]
        for function, _ in linkages:
            function.linkage = "available_externally"
        super()._finalize_final_module()  # type: ignore[misc]
        for function, linkage in linkages:
            function.linkage = linkage


class KernelPipeline(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [step for step in pipeline.passes if step[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class HelperPipeline(KernelPipeline):
    def define_pipelines(self) -> Any:
        self.state.library = _HelperCode(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
