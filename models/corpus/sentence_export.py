"""Writes a trained `SentenceNetwork` as the files that `SentenceModel` loads."""

from pathlib import Path

import msgspec
import torch
from ctranslate2.converters.transformers import BertLoader

from broadstreet_models.text.excerpts import MAX_EXCERPT_LENGTH
from broadstreet_models.text.sentence_model import HEAD_FILE_NAME, Head
from broadstreet_models.text.tokenizer import Hashes
from corpus.sentence_training import SentenceNetwork


def export_network(
    network: SentenceNetwork, vocabulary: Hashes, scale: float, offset: float, directory: Path
) -> None:
    """Write 8-bit weights to `directory`, for a score of `scale` times the logit plus `offset`."""
    positions = network.encoder.embeddings.position_embeddings
    positions.weight = torch.nn.Parameter(positions.weight[:MAX_EXCERPT_LENGTH])
    spec = BertLoader().get_model_spec(network.encoder)
    # The runtime requires a name for each token, and the model must contain no words.
    spec.register_vocabulary(list(map(str, range(network.embedding.num_embeddings))))
    spec.config.layer_norm_epsilon = network.encoder.config.layer_norm_eps
    spec.validate()
    spec.optimize("int8")
    spec.save(str(directory))
    weights = scale * network.head.weight.detach().numpy()[0]
    bias = scale * network.head.bias.item() + offset
    head = Head(vocabulary.astype("<u4").tobytes(), weights.astype("<f4").tobytes(), bias)
    (directory / HEAD_FILE_NAME).write_bytes(msgspec.msgpack.encode(head))
