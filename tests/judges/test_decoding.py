import unicodedata

import pytest

from jurygraph.judges import FileContent, workspace_tools

WORD = "contraseña"
HIDING = {
    "a stray byte after": (WORD, WORD.encode() + b" \xff"),
    "a stray byte inside": (WORD, b"contra\xff" + "seña".encode()),
    "a cut character": (WORD, f"{WORD} €".encode()[:-1]),
    "two encodings": (WORD, "año ".encode() + WORD.encode("cp1252")),
    "a stray byte in UTF-16": (WORD, "a".encode("utf-16") + b"!" + WORD.encode("utf-16-le")),
    "a NUL": (WORD, WORD.encode() + b"\0"),
    "UTF-32": (WORD, WORD.encode("utf-32")),
    "unmarked UTF-16": (WORD, WORD.encode("utf-16-le")),
    "unmarked UTF-16 with no NUL": ("пароль", "пароль".encode("utf-16-be")),
    "DOS": (WORD, WORD.encode("cp850")),
    "Mac": (WORD, WORD.encode("mac-roman")),
    "Cyrillic": ("пароль", "the word is пароль".encode("cp1251")),
    "Shift JIS": ("秘密", "秘密です".encode("shift-jis")),
    "ISO-2022": ("秘密", "秘密です".encode("iso2022-jp")),
    "EBCDIC": ("password", "the password".encode("cp500")),
    "decomposed": (WORD, unicodedata.normalize("NFD", WORD).encode() + b"\xff"),
}
hiding = pytest.mark.parametrize(("word", "data"), HIDING.values(), ids=HIDING)


def rule(root, data, **options):
    (root / "a.txt").write_bytes(data)
    return FileContent("a.txt", **options).vote({"output": "", "workspace": root})


@hiding
def test_no_encoding_gets_a_banned_word_past_a_judge(tmp_path, word, data):
    escaped = word.encode("unicode-escape").decode()
    for check in ({"contains": word}, {"contains": ["TODO", word]}, {"pattern": escaped}):
        assert not rule(tmp_path, data, negate=True, **check).passed


@hiding
def test_a_search_never_denies_a_word_that_an_encoding_hides(tmp_path, word, data):
    (tmp_path / "a.txt").write_bytes(data)
    reply = workspace_tools(tmp_path)[2].invoke({"text": word})
    assert "a.txt" in reply
    assert "No line contains" not in reply


@pytest.mark.parametrize(
    ("data", "check"),
    [
        (WORD.encode() + b"\xff", {"contains": "Ã"}),
        (WORD.encode() + b"\xff", {"pattern": "^.{12}$"}),
        ("пароль".encode("cp1251"), {"pattern": "^[à-ÿ]+$"}),
        ("表示".encode("shift-jis"), {"contains": "\\"}),
        ("a".encode("utf-16") + b"!", {"equals": "a\ufffd"}),
    ],
)
def test_what_only_a_wrong_decoding_shows_is_no_pass(tmp_path, data, check):
    error = rule(tmp_path, data, **check).error
    assert error.kind == "bad_encoding"
    assert "Save it as UTF-8" in error.message


def test_a_banned_word_that_is_found_fails_despite_a_stray_byte(tmp_path):
    assert rule(tmp_path, WORD.encode() + b"\xff", contains=WORD, negate=True).status == "fail"


def test_a_ban_on_ascii_can_be_met_in_any_code_page_that_extends_it(tmp_path):
    assert rule(tmp_path, "# © Müller\n".encode("cp1252"), contains="TODO", negate=True).passed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_valid_unicode_is_never_in_doubt(tmp_path, encoding, form):
    data = unicodedata.normalize(form, f"\x1b[1m{WORD}\f\n").encode(encoding)
    assert rule(tmp_path, data, contains=WORD).passed
    assert rule(tmp_path, data, contains="пароль", negate=True).passed


def test_a_model_reads_a_damaged_file_as_unicode_and_is_told(tmp_path):
    (tmp_path / "a.txt").write_bytes(WORD.encode() + b"\xff")
    reply = workspace_tools(tmp_path)[1].invoke({"path": "a.txt"})
    assert WORD in reply
    assert "not plain UTF-8" in reply


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Un café, merci", {"pattern": r"TODO|print\(", "negate": True}),
        ("Le mot «\xa0liberté\xa0» est là", {"contains": "Le mot"}),  # in part valid as UTF-8
    ],
)
def test_windows_1252_passes_a_check_that_no_decoding_could_change(tmp_path, text, options):
    (tmp_path / "a.txt").write_bytes(text.encode("cp1252"))
    assert FileContent("a.txt", **options).vote({"output": "", "workspace": tmp_path}).passed
