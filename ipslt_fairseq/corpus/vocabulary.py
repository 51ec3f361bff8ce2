"""Sentences to token ids and back, exactly: whatever has no piece is spelt in UTF-8 bytes."""

import io
import random
from collections.abc import Iterable, Sequence
from functools import cached_property

import sentencepiece

from ..errors import InputError
from .text import one_line

BOS, PAD, EOS, UNK = 0, 1, 2, 3  # fairseq's ids
FIRST_BYTE = 4
FIRST_LEARNED = FIRST_BYTE + 256
VOCABULARY_TYPES = ("bpe", "unigram", "char", "word")
DEFAULT_SIZE = 2000

_SPACE = "▁"  # how sentencepiece writes a space
_LITERAL_SPACE_MARK = "\x1f"  # stands in for a real "▁"; being white space, it is in no sentence


class Vocabulary:
    """A sentencepiece model: four special pieces, the 256 bytes, then the learned pieces."""

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._model = sentencepiece.SentencePieceProcessor(model_proto=proto)
        self.pieces: list[str] = self._model.id_to_piece(list(range(len(self._model))))
        self._bytes = [b""] * FIRST_BYTE + [bytes([byte]) for byte in range(256)]
        self._bytes += [piece.encode() for piece in self.pieces[FIRST_LEARNED:]]

    def __len__(self) -> int:
        return len(self.pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.pieces == other.pieces

    def __reduce__(self) -> tuple:
        return Vocabulary, (self.proto,)

    def encode(self, text: str, sampling: float = 0.0, seed: int = 0) -> list[int]:
        """Token ids, without EOS. `sampling` is the chance that a piece, and then each part, is split further."""
        ids = self._model.encode(one_line(text).replace(_SPACE, _LITERAL_SPACE_MARK))
        return self._split(ids, sampling, random.Random(int(seed))) if sampling > 0 else ids

    def decode(self, ids: Iterable[int]) -> str:
        """One line of text, whatever the ids. Special pieces are left out."""
        text = b"".join(self._bytes[index] for index in ids).decode(errors="replace")
        return one_line(text.replace(_SPACE, " ").replace(_LITERAL_SPACE_MARK, _SPACE))

    def _split(self, ids: list[int], chance: float, generator: random.Random) -> list[int]:
        # Not sentencepiece's own sampling, which cannot be seeded call by call.
        parts = []
        for index in ids:
            if self._splits.get(index) and generator.random() < chance:
                parts += self._split(generator.choice(self._splits[index]), chance, generator)
            else:
                parts.append(index)
        return parts

    @cached_property
    def _splits(self) -> dict[int, list[list[int]]]:
        """The ways to write each piece as two others or, failing that, as characters."""
        ids = {piece: index for index, piece in enumerate(self.pieces) if index >= FIRST_LEARNED}

        def known(ways: Iterable[Sequence[str]]) -> list[list[int]]:
            return [[ids[part] for part in way] for way in ways if all(part in ids for part in way)]

        return {
            index: known((piece[:cut], piece[cut:]) for cut in range(1, len(piece))) or known([piece])
            for piece, index in ids.items()
            if len(piece) > 1
        }


def learn_vocabulary(texts: Sequence[str], kind: str = "bpe", size: int | None = None) -> Vocabulary:
    """Learns at most `size` pieces. By default `char` and `word` keep all, and the others about DEFAULT_SIZE."""
    texts = [text.replace(_SPACE, " ") for text in texts]
    characters = len({" ", *"".join(texts)})
    if kind in ("char", "word"):
        size = size or characters + sum(len(text.split()) for text in texts)
    elif size is None:
        size = max(DEFAULT_SIZE, characters + DEFAULT_SIZE // 4)
    elif size < characters:
        raise InputError(f"the training text has {characters} different characters; raise --vocab-size to that or more")
    proto = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=proto,
            model_type=kind,
            vocab_size=FIRST_LEARNED + size,
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 20,
            max_sentencepiece_length=32,
            bos_id=BOS,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
            num_threads=1,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise InputError(f"no {kind} vocabulary fits the training text; try another --vocab-type ({error})") from None
    return Vocabulary(proto.getvalue())
