"""Text for the terminal."""


def printable(text: str) -> str:
    """One line in which control characters from a user's names are spelt out rather than obeyed."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
