"""Prints unicode_table.inc, from what the installed `tokenizers` package does to each code point.

The package draws on three versions of Unicode, so no one published table describes it.
"""

from itertools import groupby

from tokenizers import Regex, normalizers, pre_tokenizers

CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# These are the values of `CharClass` and `NfcRole` in unicode.hpp.
CLASSES = {
    r"\p{Lu}\p{Lt}": 1,
    r"\p{Ll}": 2,
    r"\p{Lm}\p{Lo}": 3,
    r"\p{M}": 4,
    r"\p{N}": 5,
    r"\s": 7,
    r"\r\n": 8,
}
NEWER_NUMBER = 6
BASE, MARK, UNSTABLE = 1, 2, 3


def classes() -> dict[str, int]:
    digits = pre_tokenizers.Digits(individual_digits=True)
    pieces = digits.pre_tokenize_str("a".join(["", *CHARACTERS, ""]))
    numeric = {piece for piece, _ in pieces if len(piece) == 1} - {"a"}
    found = dict.fromkeys(numeric, NEWER_NUMBER)
    for members, value in CLASSES.items():
        remover = normalizers.Replace(Regex(f"[^{members}]+"), "")
        found.update(dict.fromkeys(remover.normalize_str("".join(CHARACTERS)), value))
    numbers = {c for c, value in found.items() if value in (CLASSES[r"\p{N}"], NEWER_NUMBER)}
    assert numbers == numeric, "the classes cannot describe this package's Digits"
    return found


def normalized(normalizer: normalizers.Normalizer, texts: list[str]) -> list[str]:
    results: list[str] = normalizer.normalize_str("\n".join(texts)).split("\n")
    return results


def nfc_roles() -> dict[str, int]:
    wide = CHARACTERS[0x80:]
    decomposed = normalized(normalizers.NFD(), wide)
    composed = normalized(normalizers.NFC(), wide)
    # These marks have the highest and the lowest combining class. They change places only if the
    # character between them is a mark too.
    probes = normalized(normalizers.NFD(), [f"\u0345{c}\u0334" for c in wide])
    roles = {c: MARK for c, probe in zip(wide, probes) if probe[0] != "\u0345"}
    for character, parts, whole in zip(wide, decomposed, composed):
        if whole != character:
            roles[character] = UNSTABLE
        elif parts != character:
            roles.setdefault(character, BASE)
            roles.setdefault(parts[0], BASE)
            roles.update(dict.fromkeys(parts[1:], UNSTABLE))
    return roles


def main() -> None:
    class_of, role_of = classes(), nfc_roles()
    runs = groupby(CHARACTERS, lambda c: role_of.get(c, 0) << 4 | class_of.get(c, 0))
    entries = [f"{ord(next(run)) << 8 | value:#x}," for value, run in runs]
    print(
        "// make_unicode_table.py wrote this file. Each entry starts a run of like characters. It has"
    )
    print(
        "// the first code point, then one hexadecimal digit each for the NfcRole and the CharClass."
    )
    for start in range(0, len(entries), 9):
        print(*entries[start : start + 9])


if __name__ == "__main__":
    main()
