"""Parallel text from the gettext catalogues of this computer's programs: their messages, as people translated them."""

import gettext
import struct
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.kinds.training.data.text import Pair, ParallelText, tidied
from vgpubench.schema.base import fingerprint

LOCALE_FOLDER = Path("/usr/share/locale")

_WORDS = range(3, 13)
"""Shorter messages are names, and longer ones are pages of help."""
_VALIDATION_PAIRS = 500
_FEWEST_PAIRS = 10 * _VALIDATION_PAIRS


def catalogue_text(languages: Pair) -> ParallelText:
    """Each English message once, so that none is in both splits."""
    if "en" not in languages:
        raise InputError("The gettext catalogues translate from English, so one of the `languages` must be en.")
    is_from_english = languages[0] == "en"
    other_language = languages[1] if is_from_english else languages[0]
    folder = LOCALE_FOLDER / other_language / "LC_MESSAGES"
    translations: dict[str, str] = {}
    for file in sorted(folder.glob("*.mo")):
        if not file.name.startswith("iso"):  # lists of countries, languages and currencies
            translations |= _sentences_of(file)
    if len(translations) < _FEWEST_PAIRS:
        raise InputError(
            f"{folder} holds {len(translations):,} translated sentences, and {_FEWEST_PAIRS:,} are needed. "
            "Install that language's translations, or name a folder of parallel text as `dataset`."
        )
    pairs = []
    for english in sorted(translations, key=fingerprint):
        translated = translations[english]
        pairs.append((english, translated) if is_from_english else (translated, english))
    return ParallelText(languages, training=pairs[_VALIDATION_PAIRS:], validation=pairs[:_VALIDATION_PAIRS])


def _sentences_of(file: Path) -> dict[str, str]:
    """A catalogue that cannot be read gives none."""
    try:
        with file.open("rb") as opened:
            messages = vars(gettext.GNUTranslations(opened))["_catalog"]  # gettext has no public way to list them
    except (OSError, ValueError, LookupError, struct.error):
        return {}
    sentences = {}
    for message, translation in messages.items():
        has_no_plural_or_context = isinstance(message, str) and "\x04" not in message
        if has_no_plural_or_context and len(message.split()) in _WORDS and translation.strip():
            english = tidied(message)
            if tidied(translation) != english:
                sentences[english] = tidied(translation)
    return sentences
