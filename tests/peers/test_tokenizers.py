"""Pretrained tokenizers must give the ids of the `tokenizers` library, on tokenizers that it trains here."""

import json
import random
import subprocess

import pytest
from pairing import TRAINER
from safetensors import safe_open
from token_ids import Probe
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

WORDS = (
    "the The cat unaffable don't I'LL we've '\u017f e-mail 1 2024 ½ café cafe\u0301 ÅNGSTRÖM İ ΟΔΟΣ ß "
    "东京 한국어 \u1112\u1161 हिन्दी q\u0323\u0307 🙂 👩\u200d🚀 . , !? — 。 $ _ "
    "[CLS] [SEP] [cls] <mask> <end> <end>s <end"
)
SPACES_AND_CONTROLS = "    \t\n\xa0\u3000\x01\x7f\x85\xad\u180e\ufffd\ue000\x0b"
PIECES = [*WORDS.split(), *SPACES_AND_CONTROLS, "  ", "\r\n", "\n\n", "x" * 120, "New York", "new york"]
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def split_then_bytes(digits):
    split = pre.Split(Regex(SPLIT.replace("DIGITS", digits)), "isolated")
    return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


STYLES = {
    "uncased": (normalizers.BertNormalizer(), pre.BertPreTokenizer()),
    "cased": (normalizers.BertNormalizer(lowercase=False), pre.BertPreTokenizer()),
    "gpt2": (None, pre.ByteLevel(add_prefix_space=False)),
    "roberta": (None, pre.ByteLevel(add_prefix_space=True)),
    "digits": (
        normalizers.Lowercase(),
        pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)]),
    ),
    "llama3": (None, split_then_bytes(r"\p{N}{1,3}")),
    "qwen2": (normalizers.NFC(), split_then_bytes(r"\p{N}")),
}


def made_up(count, seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randint(1, 20))) + "." for _ in range(count)]


@pytest.fixture(params=STYLES)
def pair(request, tmp_path):
    style, specials = request.param, ["[UNK]", "[CLS]", "[SEP]"]
    if style.endswith("cased"):
        library, trainer = Tokenizer(models.WordPiece()), trainers.WordPieceTrainer
        library.decoder = decoders.WordPiece()
    else:
        library, trainer = Tokenizer(models.BPE(ignore_merges=style == "llama3")), trainers.BpeTrainer
        library.decoder = decoders.ByteLevel()
    library.normalizer, library.pre_tokenizer = STYLES[style]
    library.train_from_iterator(made_up(12, 0), trainer(vocab_size=300, special_tokens=specials))
    library.add_tokens(
        [AddedToken("<mask>", lstrip=True), AddedToken("<end>", rstrip=True), "<end>s", "New York"]
    )
    if style == "roberta":
        library.post_processor = processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1))
    elif style not in ("gpt2", "qwen2"):
        template = "[CLS] $A" if style == "llama3" else "[CLS] $A [SEP]"
        library.post_processor = processors.TemplateProcessing(template, None, [("[CLS]", 1), ("[SEP]", 2)])
    library.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text("{}")
    return library, Probe(TRAINER, tmp_path, tmp_path / "probe", library.get_vocab_size())


@pytest.mark.parametrize("context", [6, 4000])
def test_texts(pair, context):
    library, probe = pair
    texts = made_up(2000, 1)
    library.enable_truncation(context)
    assert probe.texts(texts, context) == [library.encode(text).ids or [0] for text in texts]


def test_a_corpus_of_many_chunks_is_one_text(pair):
    library, probe = pair
    text = "".join(made_up(8000, 2))
    assert probe.corpus(text) == library.encode(text).ids


def test_a_checkpoint_keeps_the_tokenizer_and_decodes_alike(pair):
    library, probe = pair
    text, run = "".join(made_up(60, 3)), probe.folder / "out"
    probe.corpus(text, "run", "steps=0", "--out", str(run))
    with safe_open(run / "last.safetensors", "np") as file:
        kept = json.loads(file.metadata()["preprocessing"])["text"]["pretrained"]["tokenizer"]
    ids = library.encode(text).ids
    assert Tokenizer.from_str(kept).encode(text).ids == ids
    command = [TRAINER, "generate", run, "--prompt", text, "--tokens", "0", "--json"]
    written = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["text"]
    assert written == library.decode(ids[:-1] if ids[-1] == 2 else ids, skip_special_tokens=False)
