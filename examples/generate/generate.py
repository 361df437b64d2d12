"""Continues a text. Hugging Face's tokeniser does the words, and example-generate the rest."""

import argparse
import subprocess

from transformers import AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("artifact", help="compiled with --cache 'past_key_values.*'")
parser.add_argument("tokenizer", help="a folder, or a name such as distilbert/distilgpt2")
parser.add_argument("prompt")
parser.add_argument("--count", default="32", help="of new tokens")
parser.add_argument("--program", default="build/bin/example-generate")
arguments = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(arguments.tokenizer)
prompt = tokenizer.encode(arguments.prompt)
command = [arguments.program, arguments.artifact, arguments.count, *map(str, prompt)]
printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
print(tokenizer.decode([*prompt, *map(int, printed.split())]))
