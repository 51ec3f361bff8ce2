"""How each community prepares text before scoring it. The choice moves BLEU by several points."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_CHINESE = re.compile("[\u3400-\u9fff]")
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_FULL_WIDTH_TO_ASCII |= str.maketrans("。｡、､“”‘’《》【】", "..,,\"\"''<>[]")


@dataclass(frozen=True)
class Convention:
    signature: str
    normalize: Callable[[str], str]
    adds_stop: bool = False  # whether both sides get " ." where the reference lacks it
    # sacrebleu's BLEU options. These defaults are SignJoey's, the scorer behind most published results.
    tokenizer: str = "none"
    smoothing: str = "none"
    effective_order: bool = True

    def prepare(self, hypothesis: str, reference: str, *, with_stop: bool = True) -> tuple[str, str]:
        """The pair as a metric sees it. Without `with_stop`, an added " ." is left off again."""
        hypothesis, reference = self.normalize(hypothesis), self.normalize(reference)
        if not self.adds_stop or reference.endswith(" ."):
            return hypothesis, reference
        stop = " ." if with_stop else ""
        # A hypothesis never gets a second stop, and an empty one earns nothing.
        hypothesis, reference = (f" {text}".removesuffix(" .").strip() for text in (hypothesis, reference))
        return hypothesis and hypothesis + stop, reference + stop


def _lower_case_words(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def _characters(text: str) -> str:
    return " ".join("".join(unicodedata.normalize("NFC", text).translate(_FULL_WIDTH_TO_ASCII).split()))


CONVENTIONS = {
    "phoenix": Convention("case:lower|tok:none|stop:yes|smooth:none", _lower_case_words, adds_stop=True),
    "csl": Convention("case:mixed|tok:char|punct:ascii|smooth:none", _characters),
    "sacrebleu": Convention(
        "case:mixed|tok:13a|smooth:exp", str.strip, tokenizer="13a", smoothing="exp", effective_order=False
    ),
}


def guess_convention(references: Sequence[str]) -> str:
    """csl for mostly Chinese sentences, phoenix for lower-case ones that mostly end in " .", otherwise sacrebleu."""
    half = len(references) / 2
    if sum(map(_is_chinese, references)) > half:
        return "csl"
    if sum(text == text.lower() and text.split()[-1:] == ["."] for text in references) > half:
        return "phoenix"
    return "sacrebleu"


def _is_chinese(text: str) -> bool:
    """A Chinese character weighs as much as a Latin word, so that a name on either side does not decide."""
    return len(_CHINESE.findall(text)) >= max(1, len(re.findall("[A-Za-z]+", text)))
