"""This process among those that `torchrun` started, and the hardware that it computes on."""

import datetime
import functools
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


class Workers:
    """PyTorch is imported only when a stage has work to do."""

    def __init__(self, dtype: str = "auto") -> None:
        self.rank = int(os.environ.get("RANK", 0))
        self.count = int(os.environ.get("WORLD_SIZE", 1))
        self._dtype = dtype

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @functools.cached_property
    def device(self) -> torch.device:
        import torch

        if not torch.cuda.is_available():
            return torch.device("cpu")
        index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        torch.cuda.set_device(index)  # Calls that name no device would all go to the first GPU.
        return torch.device("cuda", index)

    @functools.cached_property
    def dtype_name(self) -> str:
        if self._dtype != "auto":
            return self._dtype
        import torch

        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        return "bfloat16" if native else "float32"

    @property
    def dtype(self) -> torch.dtype:
        import torch

        return getattr(torch, self.dtype_name)

    def meet(self, report: Any = None) -> list[Any]:
        """Waits for every process, and returns what each reported."""
        if self.count == 1:
            return [report]
        import torch.distributed

        if not torch.distributed.is_initialized():
            # The others wait here while the leader fine-tunes the selector.
            torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(days=7))
        reports = [None] * self.count
        torch.distributed.all_gather_object(reports, report)
        return reports
