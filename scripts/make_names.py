"""Write src/seqfool/assets/given-names.tsv from the lists of Faker 40.83 (`pip install faker`).

Every listed name is recognised in a text. Those with an origin are also put in. One that is marked
"ambiguous" is more often a surname, or is known as a celebrity's or a shop's.
"""

from importlib import import_module
from pathlib import Path

from seqfool.edits.languages import ENGLISH

OUT = Path(__file__).parents[1] / "src/seqfool/assets/given-names.tsv"
# An origin has its locale in Faker, and three female and three male names of that locale.
PUT_IN = {
    "Arabic": ("fr_DZ", "Fatima Amina Samira", "Ahmed Farid Youcef"),
    "Chinese": ("zh_TW", "Mei-ling Shu-fen Ya-ting", "Chih-ming Chia-hao Kuan-yu"),
    "English": ("en_GB", "Sarah Emily Laura", "James Thomas Oliver"),
    "Indian": ("en_IN", "Anjali Divya Pooja", "Aditya Arjun Pranav"),
    "Japanese": ("ja_JP", "Naoko Yumiko Kaori", "Hiroshi Hideki Osamu"),
    "Nigerian": ("ig_NG", "Ngozi Adaeze Chiamaka", "Emeka Chinedu Obinna"),
    "Polish": ("pl_PL", "Agnieszka Justyna Ewa", "Piotr Mateusz Wojciech"),
    "Spanish": ("es_MX", "Alejandra Gabriela Juana", "Carlos Javier Miguel"),
}
RECOGNISED = ("en_US", "en_GB", "en_NZ", *(locale for locale, _, _ in PUT_IN.values()))
# These are words too, but with a capital they are nearly always names.
MOSTLY_NAMES = """John Tom Peter Maria Jack Harry Sally Jenny Molly Billy Bobby Jimmy Johnny Tommy
Mike Josh Bob Nick Anna Henry Martin Terry Tony Timothy Ken Ben Joey Lee Ted Carol Patty Sherry
Veronica Victor Eugene Kelly Toby Jay Randy Rick Matt""".split()
# By itself, each of these is often a place, a product, a surname, or one famous person.
NOT_JUST_A_NAME = """Abraham Adam Adelaide Alexa Alexander Alexandria America Anderson April Asia
August Augusto Austin Bailey Bradley Brittany Brooklyn Buddha Campbell Carolina Carter Chad
Charlotte Chelsea Cheyenne Christian Cleopatra Clinton Cristobal Dakota Dallas Dante Darwin Devon
Diana Douglas Edison Elvis Florence Francisco Franklin Genesis Georgia Graham Guadalupe Hamilton
Harrison Homer India Indiana Islam Israel Jackson Jan Jesus Jordan Jun June Kelvin Kennedy Kent
Kenya Krishna Leonardo Lewis Lincoln London Luther Madison Marshall May Mercedes Mitchell Mohamed
Mohammad Mohammed Montana Morgan Moses Muhammad Nelson Newton Nikola Noah Norman Orlando Paris
Phoenix Preston Rama Russell Salvador Santiago Savannah Shiva Sierra Sofia Solomon Stanley Stewart
Stuart Sydney Troy Victoria Vincent Virginia Warren Washington Wilson
Donald Hillary Kane Nixon Reagan Sharon Katrina Rita Trinidad Lourdes Rosario Warwick Kingston
Hudson Oni Indie Ira""".split()
WELL_KNOWN = """Alonso Ariana Britney Fidel Harvey Hilary Khloe Kim Leigh Mario Oscar Scott Shania
Tiffany Wendy""".split()


def listed(locale: str, gender: str) -> set[str]:
    provider = import_module(f"faker.providers.person.{locale}").Provider
    names = getattr(provider, f"first_romanized_names_{gender}", None)
    return {name.capitalize() for name in names or getattr(provider, f"first_names_{gender}")}


def surnames() -> set[str]:
    """List the names that a larger share of Americans have last than have first."""
    provider = import_module("faker.providers.person.en_US").Provider
    first = provider.first_names
    return {name for name, share in provider.last_names.items() if share > first.get(name, 0) / 2}


def main() -> None:
    genders = ("female", "male")
    known = {g: set().union(*(listed(locale, g) for locale in RECOGNISED)) for g in genders}
    rows = {}
    for name in sorted(known["female"] | known["male"]):
        is_a_word = name.lower() in ENGLISH.real_words() and name not in MOSTLY_NAMES
        if name.isalpha() and len(name) > 2 and not is_a_word and name not in NOT_JUST_A_NAME:
            own = [gender for gender in genders if name in known[gender]]
            rows[name] = (own[0] if len(own) == 1 else "", "")
    for origin, (locale, *chosen) in PUT_IN.items():
        for gender, names in zip(genders, map(str.split, chosen), strict=True):
            assert not (missing := set(names) - listed(locale, gender)), (missing, locale)
            rows |= dict.fromkeys(names, (gender, origin))
    ambiguous = surnames().union(WELL_KNOWN)
    lines = ([name, *rows[name], *["ambiguous"] * (name in ambiguous)] for name in sorted(rows))
    OUT.write_text("".join("\t".join(line) + "\n" for line in lines))


if __name__ == "__main__":
    main()
