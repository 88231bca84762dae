"""The records that printf leaves in its hidden tensor."""

from collections.abc import Sequence

import numpy as np

from kdsl.ir.interpret import formatted
from kdsl.ir.types import Type

START, END = 0xCDCDCDCD, 0xFFFFFFFF


def record(format: str) -> list[int]:
    """With zero for the value, which is the second word. The next record overwrites the last."""
    text = format.encode()
    return [START, 0, *np.frombuffer(text + bytes(4 - len(text) % 4), "<u4").tolist(), END]


def decoded(words: np.ndarray, types: Sequence[Type]) -> list[str]:
    """What each whole record says. A record does not hold its value's type, so that is given."""
    data, start, printed = words.astype("<u4").tobytes(), 0, []
    for t in types:
        end = data.find(b"\0", start + 8)
        if end < 0 or words[start // 4] != START:
            break
        format = data[start + 8 : end].decode(errors="replace")
        value = np.frombuffer(data, t.dtype, 1, start + 4)[0]
        printed.append(formatted(format, *[value] * ("%" in format.replace("%%", ""))))
        start = end // 4 * 4 + 4
    return printed
