"""Users' names, made safe to show."""


def printable(text: str) -> str:
    """Names come from users' files, so control characters are shown and not obeyed."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
