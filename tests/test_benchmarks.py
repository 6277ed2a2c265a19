import subprocess
import sys
from pathlib import Path

WITHOUT_THE_PIPELINE = """
import sys
sys.modules.update(dict.fromkeys(["gin", "seqio", "tensorflow", "Stemmer"]))

from benchmarks.speed.device import measure
from benchmarks.speed.common.made_up import on_encoder
from dsi_t5x.settings import BertConfig, Settings, T5Config

sizes = dict(vocab_size=64, emb_dim=8, num_heads=1, head_dim=8, mlp_dim=8)
config = T5Config(**sizes, num_encoder_layers=1, num_decoder_layers=1, dtype="bfloat16")
bert = BertConfig(
    vocab_size=64, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
)
for settings in Settings(network=config), on_encoder("pag", bert).changed("codes", size=4):
    print(len(measure(settings, documents=200, repeats=1)))
"""


def test_the_accelerator_benchmark_needs_neither_tensorflow_nor_gin():
    command, root = [sys.executable, "-c", WITHOUT_THE_PIPELINE], Path(__file__).parents[1]
    assert subprocess.check_output(command, cwd=root, text=True) == "3\n3\n"
