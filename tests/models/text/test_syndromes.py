import pytest

from broadstreet_models.syndromes import SYNDROME_NAMES
from broadstreet_models.text.syndromes import classify_syndromes

EXPECTED_SYNDROMES = {
    "I can't stop COUGHING": "respiratory",
    "home with the flu": "respiratory",
    "#sorethroat again": "respiratory",
    "Vomiting: no. Diarrhea: no. Cough: yes.": "respiratory",
    "not feeling well, my throat hurts": "respiratory",
    "coughed until I threw up": "respiratory",
    "home with the stomach flu": "gastrointestinal",
    "this flu has me throwing up": "gastrointestinal",
    "no cough or sniffles, just diarrhoea": "gastrointestinal",
    "so ill 🤮": "gastrointestinal",
    "I have a fever and cold sweats": "unspecified",
    "I don't have a cough, but I feel so ill": "unspecified",
    "": "unspecified",
}


@pytest.mark.parametrize(("text", "expected"), EXPECTED_SYNDROMES.items())
def test_syndrome_follows_the_keywords_that_are_not_negated(text, expected):
    assert SYNDROME_NAMES[classify_syndromes([text])[0]] == expected


def test_syndrome_is_independent_of_the_batch():
    texts = ["I said no", "cough", "none", "stomach", "flu", *EXPECTED_SYNDROMES]
    expected = [classify_syndromes([text])[0] for text in texts]
    assert classify_syndromes(texts).tolist() == expected
    assert classify_syndromes([]).tolist() == []
