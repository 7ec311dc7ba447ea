"""Write a data set for verl, and score files as answers to its first problem with verl's own reward manager.

python verl_reward.py algorithmic/example-tour train.parquet solution.cpp

To train, give verl `data.train_files=train.parquet` and the settings in OVERRIDES.
"""

import asyncio
import sys
from pathlib import Path

import torch
from hydra import compose, initialize_config_module
from transformers import AutoTokenizer
from verl import DataProto
from verl.trainer.ppo.reward import load_reward_manager

from fjudge.integrations.verl import dataset

OVERRIDES = [
    "reward.custom_reward_function.path=pkg://fjudge.integrations.verl",
    "reward.custom_reward_function.name=compute_score",
    "+reward.custom_reward_function.reward_kwargs.deadline_s=600",
]

problems, parquet, *paths = sys.argv[1:]
rows = dataset(problems)
rows.to_parquet(parquet)
with initialize_config_module("verl.trainer.config", version_base=None):
    config = compose("ppo_trainer", OVERRIDES)
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")


def sample(path: str) -> DataProto:
    """Return what verl would have after a rollout in which the model answered with this file."""
    tokens = torch.tensor([tokenizer.encode(f"<think>...</think>\n```cpp\n{Path(path).read_text()}```")])
    tensors = {"responses": tokens, "attention_mask": torch.ones_like(tokens)}
    return DataProto.from_dict(tensors, {name: [rows[0][name]] for name in ("data_source", "reward_model")})


async def main() -> None:
    manager = load_reward_manager(config, tokenizer)
    results = await asyncio.gather(*(manager.run_single(sample(path)) for path in paths))
    print([result["reward_score"] for result in results])


asyncio.run(main())
