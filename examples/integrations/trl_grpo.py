"""Train a model with GRPO on the judge's problems. It takes any option of GRPOConfig.

python trl_grpo.py --model Qwen/Qwen3-4B --problems algorithmic --max_completion_length 8192 --output_dir out
"""

from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, TrlParser

from fjudge.integrations.trl import dataset, reward

parser = TrlParser(GRPOConfig)
parser.add_argument("--model", required=True)
parser.add_argument("--problems", nargs="+", default=["algorithmic"])
config, options = parser.parse_args_and_config()

has_chat_template = bool(AutoTokenizer.from_pretrained(options.model).chat_template)
problems = dataset(options.problems, chat=has_chat_template)
trainer = GRPOTrainer(options.model, reward_funcs=reward, args=config, train_dataset=problems)
trainer.train()
trainer.save_state()
