"""Splits text into passages, and into the terms that the index matches."""

import re
import unicodedata

import regex  # type: ignore[import-untyped]

_PASSAGE = re.compile(
    r".{1,1200}\Z|.{600,1200}\n\r?\n|.{600,1200}(?:[.!?]\s|[\n。])|.{600,1200}\s|.{1200}", re.DOTALL
)
# Accents, Hebrew and Arabic vowel marks, and invisible characters inside words.
_IGNORED = re.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\xad\u200c-\u200f\ufe00-\ufe0f]"
)
_ARABIC_ARTICLE = re.compile(r"\b(?:[وبفك]?ال|لل)(?=\w{3})")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"(?V1)({_UNSPACED}+)|([[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+|\p{{So}})")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be by can did do does for from has have how i in is it me my of on or our "
        "s that the there this to was we were what when where which who why will with you your",
    )
)


def passages(text: str) -> list[str]:
    """Pieces of about 1,200 characters at most, cut at a paragraph, sentence or word where there is one."""
    return list(filter(None, map(str.strip, _PASSAGE.findall(text))))


def terms(text: str) -> list[str]:
    """Words without case or accents. Scripts that do not space their words give characters and pairs."""
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    text = text if text.isascii() else _ARABIC_ARTICLE.sub("", text)
    found: list[str] = []
    for run, word in _WORD.findall(unicodedata.normalize("NFC", text).translate(_PLAIN_LETTERS)):
        found += [word] if word else [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
    return found


def query_phrases(query: str) -> tuple[list[str], list[str]]:
    """FTS5 phrases for the terms that say most, and then for all, for when those find nothing."""
    every = {term: _phrase(term) for term in terms(query)}
    telling = [every[term] for term in every if term not in _FILLER and not _is_letter_of_word(term)]
    return telling, list(every.values())


def _phrase(term: str) -> str:
    """Terms hold no quote, so quoting keeps them from being syntax.

    The index strips only English endings, so a word in another script matches by its beginning.
    """
    return f'"{term}"' if term.isascii() or len(term) < 4 else f'"{term[: max(4, len(term) - 2)]}"*'


def _is_letter_of_word(term: str) -> bool:
    """One Chinese character can be a word. One Thai letter or kana is in nearly every text."""
    return len(term) == 1 and bool(_WORD.findall(term)[0][0]) and not regex.match(r"\p{Han}", term)
