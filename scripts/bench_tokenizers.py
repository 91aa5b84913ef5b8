"""bench_tokenizers.py TRAINER CORPUS FOLDER... times pretrained tokenizers beside the `tokenizers` library.

Each FOLDER has a model's config.json and its tokenizer's files. Rates are by CPU time. Ours are of a whole
`trainer check`, less that of a short text, so they include reading the corpus and writing its ids.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from token_ids import Probe
from transformers import AutoTokenizer

MEGABYTES = 10


def our_seconds(probe: Probe, text: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    probe.corpus(text)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(trainer: str, corpus: str, *folders: str) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    text = Path(corpus).read_text()
    megabytes = len(text.encode()) / 1e6
    copies = max(1, round(MEGABYTES / megabytes))
    print(f"{'model':32} {'start':>8} {'trainer':>12} {'tokenizers':>12}")
    for folder in map(Path, folders):
        library = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        began = time.process_time()
        library.encode_batch_fast(text.splitlines(keepends=True))
        theirs = megabytes / (time.process_time() - began)
        with tempfile.TemporaryDirectory() as scratch:
            probe = Probe(trainer, folder, Path(scratch), library.get_vocab_size())
            start = our_seconds(probe, text[:1000])
            ours = copies * megabytes / (our_seconds(probe, text * copies) - start)
        print(f"{folder.name:32} {start:7.2f}s {ours:7.1f} MB/s {theirs:7.1f} MB/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
