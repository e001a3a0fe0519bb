import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def seeded_torch_on_one_thread():
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
