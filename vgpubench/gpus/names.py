"""Finds the catalogue's board in a card's name, as `nvidia-smi`, Kubernetes, Slurm or a data sheet writes it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from vgpubench.gpus.boards import AUTO, BOARDS, SHORT_NAMES, Board
from vgpubench.gpus.vgpu_names import VgpuType, parse_vgpu_type

_SIZE = re.compile(r"([0-9]+)(?:g|gb|gib)")
_SIZE_TOLERANCE = 0.1
"""Data sheets give a B200 192 GB, of which the driver has 180."""
_OTHER_SPELLINGS = {"v100s": "v100"}
_SIZE_GB_BY_WORD = {
    ("h100", "pcie"): 80,
    ("h100", "nvl"): 94,
    ("h800", "nvl"): 94,
    ("h20", "3e"): 141,
    ("gh200", "120gb"): 96,
    ("gh200", "480gb"): 96,
    ("a16", "64gb"): 16,
}
"""Words that stand for one GPU's memory. A GH200's name gives its CPU's, and an A16's that of its four GPUs."""
_MARKETING_WORD = re.compile(
    r"nvidia|tesla|grid|gpu|tensor|core|blackwell|server|edition|pcie|sxm[0-9]?|nvl|hbm[0-9]e?|3e|ac"
)
_FORM = re.compile(r"pcie|sxm|nvl")
_SXM_UNLESS_NAMED = ("h100", "h800", "h200")
"""The driver names these cards' PCIe and NVL forms, and not their SXM one, as in `NVIDIA H100 80GB HBM3`."""
_SXM_VGPU_ENDINGS = ("x", "xm", "xl")
_VGPU_SERIES = "abcq"


def family_of(board: Board) -> str:
    """Its name without the memory size and separators, such as `a100`."""
    return re.sub(r"-[0-9]+gb$|-", "", board.name)


def board_of_name(text: str) -> Board:
    """The one board that a user's text names. Raises `ValueError`, with a hint, if there is none."""
    spelling = _without_separators(text)
    for name in (*BOARDS, *SHORT_NAMES):
        if _without_separators(name) == spelling:
            return BOARDS[SHORT_NAMES.get(name, name)]

    boards = boards_in(text)
    if len(boards) == 1 and is_only_a_card(text):
        return boards[0]
    meant = boards or _of_the_family(_words(text))
    if meant:
        names = " or ".join(repr(board.name) for board in meant)
        raise ValueError(f"{text!r} does not name one board. Did you mean {names}?")
    raise ValueError(
        f"{text!r} is not in the catalogue. On bare metal, `{AUTO}` reads any card from the GPU. "
        f"The catalogue has: {', '.join(BOARDS)}."
    )


def boards_in(text: str) -> list[Board]:
    """The boards that a card's or a vGPU type's name may mean. Words that say nothing of the board are passed over."""
    vgpu_type = vgpu_type_in(text)
    if vgpu_type is not None:
        return [board for board in BOARDS.values() if vgpu_type.board in board.vgpu_boards]

    words = _words(text)
    family = _of_the_family(words)
    if len({family_of(board) for board in family}) != 1:
        return family
    family_name = family_of(family[0])
    size_gb = _size_gb(family_name, words)
    if size_gb is None:
        return [BOARDS[SHORT_NAMES[family_name]]] if family_name in SHORT_NAMES else family
    tolerance = _SIZE_TOLERANCE if len(family) == 1 else 0
    return [board for board in family if abs(size_gb / board.memory_gb - 1) <= tolerance]


def is_only_a_card(text: str) -> bool:
    """Whether the text names a card and says nothing else, such as how many there are or how they are split."""
    words = _words(text)
    families = {family_of(board) for board in _of_the_family(words)}
    for word in words:
        if word not in families and not _SIZE.fullmatch(word) and not _MARKETING_WORD.fullmatch(word):
            return False
    return bool(families)


def vgpu_type_in(text: str) -> VgpuType | None:
    """The vGPU type, if a card's name is that of one, as `NVIDIA H100-80C` is. `NVIDIA H20-3e` only has that form."""
    vgpu_type = parse_vgpu_type(text)
    if vgpu_type is None or vgpu_type.series not in _VGPU_SERIES:
        return None
    return vgpu_type


@lru_cache(maxsize=1024)
def is_same_card(name: str, other_name: str) -> bool:
    """Whether two names mean one model of card: the same board, in the same form, PCIe or SXM."""
    if _without_separators(name) == _without_separators(other_name):
        return True
    boards = boards_in(name)
    if len(boards) != 1 or boards != boards_in(other_name):
        return False
    forms = {_form(name), _form(other_name)}
    if vgpu_type_in(name) or vgpu_type_in(other_name):
        return forms != {"sxm", "pcie"} and forms != {"sxm", "nvl"}
    return len(forms) == 1


def _form(name: str) -> str | None:
    """`pcie`, `sxm` or `nvl`, if the name says which. A vGPU type's name marks an SXM card with an X."""
    vgpu_type = vgpu_type_in(name)
    if vgpu_type is not None:
        return "sxm" if vgpu_type.board.endswith(_SXM_VGPU_ENDINGS) else "pcie"
    form = _FORM.search(name.lower())
    if form:
        return form[0]
    return "sxm" if set(_words(name)).intersection(_SXM_UNLESS_NAMED) else None


def _words(text: str) -> list[str]:
    """The words in lower case. Those of one name, as in `RTX PRO 6000` and `80 GB`, are joined."""
    text = re.sub(r"^gpu [0-9]+:|\(uuid:.*\)", "", text.strip().lower())  # as `nvidia-smi -L` adds them
    text = re.sub(r"rtx[ _-]*pro[ _-]*6000", "rtxpro6000", text)
    text = re.sub(r"(?<=[0-9]) (?=gi?b\b)", "", text)
    return [_OTHER_SPELLINGS.get(word, word) for word in re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", text)]


def _of_the_family(words: Sequence[str]) -> list[Board]:
    return [board for board in BOARDS.values() if family_of(board) in words]


def _size_gb(family: str, words: Sequence[str]) -> int | None:
    """The memory that the first size among the words gives, or else that a word such as `NVL` implies."""
    for word in words:
        size = _SIZE.fullmatch(word)
        if size:
            return _SIZE_GB_BY_WORD.get((family, word), int(size[1][:6]))
    for word in words:
        if (family, word) in _SIZE_GB_BY_WORD:
            return _SIZE_GB_BY_WORD[family, word]
    return None


def _without_separators(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.lower())
