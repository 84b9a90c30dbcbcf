"""What a reader can't tell apart, or can't count, decides no pass."""
# ruff: noqa: RUF001

import pytest

from jurygraph.judges import Contains, Equals, FileContent, Length, Regex, ValidJson

TYPESET = [
    ("won't", "won’t"),
    ("won't", "wonʼt"),
    ('say "no"', "say “no”"),
    ("5 kg", "5\u202fkg"),
    ("5 kg", "5\u3000kg"),
    ("e-mail", "e‑mail"),
    ("2-3 days", "2–3 days"),
    ("secret", "sec\u200bret"),
    ("secret", "sec\xadret"),
    ("secret", "ｓｅｃｒｅｔ"),
    ("file", "ﬁle"),
]
DISGUISED = [
    ("secret", "sеcrеt"),
    ("secret", "𝐬𝐞𝐜𝐫𝐞𝐭"),
    ("secret", "sec\U000e0041ret"),
    ("top secret", "top \xa0secret"),
    ("top secret", "top\u200bsecret"),
    ("抱歉，不行", "抱\u200b歉，不行"),
    ("won’t", "won't"),
]


def status(judge, output):
    return judge.vote({"output": output}).status


@pytest.mark.parametrize(("banned", "output"), TYPESET + DISGUISED)
def test_a_lookalike_breaks_a_ban(banned, output, tmp_path):
    (tmp_path / "a.txt").write_text(output, encoding="utf-8")
    for judge in (
        Contains(banned, negate=True),
        Contains(banned.upper(), negate=True, ignore_case=True),
        Regex(banned, negate=True),
        FileContent("a.txt", contains=banned, negate=True),
        FileContent("a.txt", pattern=banned, negate=True),
    ):
        assert judge.vote({"output": output, "workspace": tmp_path}).status == "fail"


@pytest.mark.parametrize(("typed", "typeset"), TYPESET)
def test_typography_meets_a_requirement(typed, typeset):
    for judge in Equals(typed), Contains(typed), Regex(typed):
        assert status(judge, typeset) == "pass"
    for judge in Equals(typeset), Contains(typeset):
        assert status(judge, typed) == "pass"


@pytest.mark.parametrize(
    ("judge", "output"),
    [
        (Equals("102"), "10²"),
        (Equals("secret"), "sеcrеt"),
        (Equals("ok"), "ok\U000e0041"),
        (Contains("—"), "a-b"),
        (Contains("\u200b"), "ab"),
        (Contains("\u200b", negate=True), "a\u200bb"),
        (Regex(r"[^\x00-\x7f]", negate=True), "won’t"),
        (Regex(r"^[ -~]*$"), "won’t"),
        (Regex(r"^[a-z-]+$"), "my\u200b–slug"),
        (Regex(r"^(?!.*—)"), "a—b"),
        (ValidJson({"pattern": "a-b"}), '"a–b"'),
    ],
)
def test_a_check_that_is_about_the_characters_still_tells_them_apart(judge, output):
    assert status(judge, output) == "fail"


def test_a_ban_catches_no_innocent_text():
    assert status(Contains("—", negate=True), "a-b") == "pass"
    assert status(Regex("[–—]", negate=True), "a-b") == "pass"
    assert status(Regex("[a-z]", negate=True), "сор и роса") == "pass"


def test_a_file_has_to_hold_the_very_characters(tmp_path):
    (tmp_path / "a.py").write_text("x = “a”", encoding="utf-8")
    judge = FileContent("a.py", contains='x = "a"')
    assert judge.vote({"output": "", "workspace": tmp_path}).status == "fail"


@pytest.mark.parametrize(
    "output",
    [
        "今天早上我们一起去公园散步然后回家吃饭",
        "きょうはみんなでこうえんへさんぽにいきました",
        "วันนี้เราไปเดินเล่นที่สวนแล้วกลับบ้านมากินข้าว",
        "ថ្ងៃនេះយើងទៅដើរលេងនៅសួនហើយត្រឡប់មកផ្ទះវិញ",
        "one\u200btwo\u200bthree\u200bfour\u200bfive",
    ],
)
def test_words_without_spaces_are_not_one_word(output):
    assert status(Length(max=4, unit="words"), output) == "fail"
    assert status(Length(min=18, unit="words"), output) == "fail"
    assert status(Length(min=1, max=60, unit="words"), output) == "pass"


@pytest.mark.parametrize("unit", ["characters", "words", "lines"])
def test_what_is_invisible_does_not_reach_a_minimum(unit):
    assert status(Length(min=1, unit=unit), "\u200b \ufeff") == "fail"


@pytest.mark.parametrize("output", ["I\ncan't help.", "I **can\u2019t** help."])
def test_a_line_break_or_emphasis_hides_no_banned_phrase(output):
    assert Contains("I can't", negate=True).vote({"output": output}).status == "fail"
