#!/usr/bin/env python3
"""Times fine-tuning DistilBERT and generating with GPT-2, beside transformers, and prints a Markdown table.

Both sides fine-tune on the same shuffled sentences in batches of 32, with AdamW, clipping and dropout.
transformers pads each batch to its longest sentence, and has its tokens in memory. Generation is greedy,
and its rate is that of the tokens after the first few. The two take turns, and each figure is the median.
"""

import argparse
import csv
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from command_line import ROOT, add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program

CLASSIFIER, WRITER = "distilbert/distilbert-base-uncased", "openai-community/gpt2"
BATCH, STEPS, WARM_STEPS = 32, 12, 2
PROMPT, FEW_TOKENS, TOKENS = "In the beginning", 8, 208
Rate = Callable[[], float]


def read_sentences(path: Path | None) -> list[str]:
    if path:
        with path.open(newline="", encoding="utf-8-sig") as file:
            found = [row[0] for row in csv.reader(file)][1:]
    else:
        manual = " ".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
        found = re.findall(r"[A-Z][a-z]*(?: [\w',-]+){3,}\.", " ".join(manual.split()))
    return random.Random(0).choices(found, k=BATCH * STEPS)


def our_fine_tuning(program: Program, sentences: list[str], folder: Path) -> Rate:
    with (folder / "sentences.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("sentence", "sentiment"), *((text, i % 2) for i, text in enumerate(sentences))]
        )
    job = [
        "sst2_distilbert",
        f"data.path={folder}/sentences.csv",
        "data.val=0",
        "monitor=val_loss",
        "epochs=1",
        "device=cpu",
    ]

    def rate() -> float:
        with tempfile.TemporaryDirectory(dir=folder) as out:
            (epoch,) = program.run("run", *job, "--out", f"{out}/run", "--json").events("epoch")
        return float(epoch["samples_per_s"])

    return rate


def their_fine_tuning(sentences: list[str]) -> Rate:
    tokenizer = transformers.AutoTokenizer.from_pretrained(CLASSIFIER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CLASSIFIER).train()
    optimizer = torch.optim.AdamW(model.parameters(), 4e-5, fused=True)
    batches = [
        tokenizer(
            sentences[first : first + BATCH],
            padding=True,
            truncation=True,
            max_length=128,
            return_tensors="pt",
            return_token_type_ids=False,
        )
        for first in range(0, len(sentences), BATCH)
    ]

    def train(steps: int) -> float:
        began = time.perf_counter()
        for batch in batches[:steps]:
            model(**batch, labels=torch.arange(BATCH) % 2).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
        return steps * BATCH / (time.perf_counter() - began)

    train(WARM_STEPS)
    return lambda: train(STEPS)


def rate_of_tokens(generate: Callable[[int], object]) -> Rate:
    def seconds(tokens: int) -> float:
        began = time.perf_counter()
        generate(tokens)
        return time.perf_counter() - began

    generate(FEW_TOKENS)
    return lambda: (TOKENS - FEW_TOKENS) / (seconds(TOKENS) - seconds(FEW_TOKENS))


def our_generation(program: Program, folder: Path) -> Rate:
    (folder / "corpus.txt").write_text(PROMPT * 100)
    job = [
        "shakespeare_distilgpt2",
        f"weights=hf:{WRITER}",
        f"data.path={folder}/corpus.txt",
        "data.val=0",
        "steps=0",
    ]
    program.run("run", *job, "device=cpu", "--out", f"{folder}/writer")
    command = ["generate", f"{folder}/writer", "--prompt", PROMPT, "--temperature", "0", "--tokens"]
    return rate_of_tokens(lambda tokens: program.run(*command, str(tokens)))


def their_generation() -> Rate:
    prompt = transformers.AutoTokenizer.from_pretrained(WRITER)(PROMPT, return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(WRITER)
    return rate_of_tokens(
        lambda tokens: model.generate(**prompt, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)
    )


def row(name: str, ours: Rate, theirs: Rate, rounds: int) -> list[str]:
    our_rate, their_rate = map(
        statistics.median, zip(*((ours(), theirs()) for _ in range(rounds)), strict=True)
    )
    return [name, f"{our_rate:.1f}", f"{their_rate:.1f}", f"{our_rate / their_rate:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trainer_option(parser)
    parser.add_argument(
        "--sentences", metavar="CSV", type=Path, help="has them in its first column (the manual's own)"
    )
    parser.add_argument("--rounds", metavar="N", type=int, default=3)
    args = parser.parse_args()
    program, sentences = Program(args.trainer), read_sentences(args.sentences)
    torch.set_num_threads(program.device("cpu")["threads"])
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory(prefix="trainer-bench-") as scratch:
        rows = [
            row(
                "DistilBERT, sentences/s",
                our_fine_tuning(program, sentences, Path(scratch)),
                their_fine_tuning(sentences),
                args.rounds,
            ),
            row("GPT-2, tokens/s", our_generation(program, Path(scratch)), their_generation(), args.rounds),
        ]
    print(markdown_table(["workload", "trainer", "transformers", "ratio"], rows, text_columns=1))


if __name__ == "__main__":
    run_script(main)
