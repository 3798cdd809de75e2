"""Fine-tunes the first layers of a pretrained sentence encoder."""

import random
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched, chain

import numpy as np
import torch
from transformers import AutoTokenizer, BertModel

from broadstreet_models.arrays import Floats
from broadstreet_models.text.excerpts import SPECIAL_TOKENS, UNKNOWN, Excerpt
from broadstreet_models.text.tokenizer import LINK, Hashes, split_words, tokenize

_PRETRAINED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_VOCABULARY_SIZE = 30_000
_BATCH_SIZE = 48
_ENCODER_RATE, _EMBEDDING_RATE, _HEAD_RATE = 2e-4, 6e-4, 2e-3
_WARMUP_SHARE = 0.05
_WORD_DROPOUT = 0.03


def build_vocabulary(texts: Iterable[str]) -> tuple[Hashes, list[str]]:
    """Return the sorted hashes of the most frequent words in `texts`, and those words."""
    counts = Counter(chain.from_iterable(map(split_words, texts)))
    words = {
        int(tokenize(["http://url" if word == LINK else word]).hashes[0]): word
        for word, _ in counts.most_common(_VOCABULARY_SIZE)
    }
    hashes = sorted(words)
    return np.array(hashes, np.uint32), [words[each] for each in hashes]


class SentenceNetwork(torch.nn.Module):  # type: ignore[misc]
    """A BERT encoder with one token for each of `words`, mean pooling and a linear head."""

    def __init__(self, words: Sequence[str], layer_count: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.encoder = BertModel.from_pretrained(
            _PRETRAINED_MODEL,
            num_hidden_layers=layer_count,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )
        table = _embed_words(self.encoder.get_input_embeddings().weight.detach(), words)
        self.embedding = torch.nn.Embedding.from_pretrained(table, freeze=False, sparse=True)
        self.encoder.set_input_embeddings(self.embedding)
        self.head = torch.nn.Linear(table.shape[1], 1)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(ids).last_hidden_state.mean(dim=1))[:, 0]

    def fit(self, excerpts: Sequence[Excerpt], targets: Floats, epoch_count: int) -> None:
        """Minimize the cross-entropy with `targets`, which are probabilities."""
        torch.set_flush_denormal(True)
        layers = list(self.encoder.encoder.parameters())
        groups = [{"params": layers}, {"params": self.head.parameters(), "lr": _HEAD_RATE}]
        optimizers = (
            torch.optim.AdamW(groups, _ENCODER_RATE, fused=True),
            torch.optim.SparseAdam(self.embedding.parameters(), _EMBEDDING_RATE),
        )
        rng = random.Random(0)
        batches = [batch for _ in range(epoch_count) for batch in _draw_batches(excerpts, rng)]

        def compute_rate_factor(step: int) -> float:
            progress = (step + 0.5) / len(batches)
            return min(progress / _WARMUP_SHARE, (1 - progress) / (1 - _WARMUP_SHARE))

        schedules = [torch.optim.lr_scheduler.LambdaLR(o, compute_rate_factor) for o in optimizers]
        for batch in batches:
            ids = torch.tensor([excerpts[row] for row in batch])
            ids[(ids > UNKNOWN) & (torch.rand(ids.shape) < _WORD_DROPOUT)] = UNKNOWN
            expected = torch.tensor(targets[batch], dtype=torch.float32)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                self(ids), expected, reduction="sum"
            )
            self.zero_grad()
            (loss / _BATCH_SIZE).backward()
            torch.nn.utils.clip_grad_norm_(layers, 1.0)
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                schedule.step()

    def compute_logits(self, excerpts: Sequence[Excerpt]) -> Floats:
        logits = np.empty(len(excerpts))
        with torch.no_grad():
            for batch in _draw_batches(excerpts, random.Random(0)):
                logits[batch] = self(torch.tensor([excerpts[row] for row in batch])).numpy()
        return logits


def _embed_words(subword_embeddings: torch.Tensor, words: Sequence[str]) -> torch.Tensor:
    """Return a row for each special token and word: the sum of its subwords, at their mean norm.

    The pretrained vocabulary has no emoji, so an emoji is spelled as its Unicode name.
    """
    spellings = [
        unicodedata.name(word, word) if len(word) == 1 and not word.isalnum() else word
        for word in words
    ]
    spellings[words.index(LINK)] = "link"
    tokenizer = AutoTokenizer.from_pretrained(_PRETRAINED_MODEL)
    rows = []
    for ids in tokenizer([*SPECIAL_TOKENS, *spellings], add_special_tokens=False)["input_ids"]:
        parts = subword_embeddings[ids or [tokenizer.unk_token_id]]
        rows.append(torch.nn.functional.normalize(parts.sum(0), dim=0) * parts.norm(dim=1).mean())
    return torch.stack(rows)


def _draw_batches(excerpts: Sequence[Excerpt], rng: random.Random) -> list[list[int]]:
    """Return the indices of `excerpts` in shuffled batches of one length, which need no padding."""
    rows_by_length: dict[int, list[int]] = {}
    for row in rng.sample(range(len(excerpts)), len(excerpts)):
        rows_by_length.setdefault(len(excerpts[row]), []).append(row)
    batches = [
        list(batch)
        for rows in rows_by_length.values()
        for batch in batched(rows, _BATCH_SIZE, strict=False)
    ]
    rng.shuffle(batches)
    return batches
