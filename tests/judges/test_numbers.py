"""Numbers in other languages and notations: the right value, or none."""
# ruff: noqa: RUF001

import pytest

from jurygraph.judges import NumericMatch


def passes(output, value, **options):
    return NumericMatch(value, **options).vote({"output": output}).passed


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("6×10²³", 6e23),
        ("2.5 · 10⁻³", 0.0025),
        (r"$4 \times 10^{-2}$", 0.04),
        (r"4\cdot10^3", 4000),
        (r"4 $\times$ 10$^3$", 4000),
        ("4 × 10<sup>3</sup>", 4000),
        ("4*10**-2", 0.04),
        (r"\boxed{45,\!250}", 45250),
        (r"45\,250", 45250),
        (r"45\text{,}250", 45250),
        (r"\boxed{7\text{ million}}", 7e6),
        (r"\(7\) million", 7e6),
        (r"-\mathbf{7}", -7),
        (r"\frac34", 0.75),
        (r"x \approx 7\,\mathrm{kg}", 7),
        (r"7\%", 7),
        ("７．２５", 7.25),
        ("٧٫٢٥", 7.25),
        ("१,२५०", 1250),
        ("3⁄4", 0.75),
        ("1\u200b250", 1250),
        ("1\u2007250", 1250),
        ("-\u200e7", -7),
        ("﹣7", -7),
        ("− 7", -7),
        (r"-\,7", -7),
        ("-`7`", -7),
        (r"7\times{10}^{3}", 7000),
        ("7 × 10 ^ 3", 7000),
        (r"7\mathrm{e}{3}", 7000),
        ("7千克", 7),
        ("百分之7", 7),
        ("7 m²", 7),
        ("7 milliamps", 7),
        ("7 Kinder", 7),
        ("The total—7—is right", 7),
    ],
)
def test_a_typeset_number_is_read_whole(output, value):
    assert passes(output, value)


@pytest.mark.parametrize(
    "output",
    [
        *("7万", "7 億円", "7多万", "7个亿", "2万7", "7천 원", "7억", "7 ล้าน", "7 लाख", "7 ملايين"),
        *("7 Milliarden", "7 Mrd.", "7 millones", "7 milhões", "7 miljoen", "7 mille", "7 tys."),
        *("7 тыс.", "7 мільйонів", "7 juta", "7 triệu", "7 bin", "7 εκατ.", "$7MM", "$7T"),
        *("7 millionths", "2 million 7", "3分之7", "7分の3", "7 ½", "7·5", "2〜7", "7，250"),
        *("负7", "零下7度", "マイナス7", "영하 7도", "минус 7", "moins 7", "menos 7", "سالب 7"),
        *("▲7", "—7", "x = - 7", "-USD 7", "7 degrees below zero", "+/-7", r"\pm 7", r"\neq 7"),
        *(r"\sqrt[3]{7}", r"\sqrt{x+7}", r"\frac{7+x}{y}", r"2^{n+7}", r"\log 7", "ln(7)", "x_{7}"),
        *(r"7\frac{1}{2}", r"7.\overline{3}", r"7 \cdot \pi", r"7 \times 10^{n}", r"{x \over 7}"),
        *(r"\\frac{7}{2}", "7+ million", "7\nmillion", "7 (in thousands)"),
        *("答案是минус 7", "答案是minus 7", "minus (7)", r"(7) \times 10^{3}", "2 100/20"),
    ],
)
@pytest.mark.parametrize("pick", ["first", "last"])
def test_a_word_or_command_that_changes_a_number_is_never_ignored(output, pick):
    assert not passes(output, 7, pick=pick)


def test_many_numbers_in_one_word_are_no_answer():
    assert not passes("1x" * 40_000, 7)


@pytest.mark.parametrize(
    "output",
    [
        "£5 m",
        "$5 MM",
        "5 TEUR",
        "5 and one half",
        "5 point five",
        "5 to the power",
        "minus  5",
    ],
)
def test_a_number_that_the_words_beside_it_change_is_not_its_digits(output):
    assert NumericMatch(5).vote({"output": output}).status == "fail"


@pytest.mark.parametrize("output", ["5 m", "5 mm", "$5$ m", "$5 more", "a 5 point lead"])
def test_a_unit_is_no_magnitude(output):
    assert NumericMatch(5).vote({"output": output}).passed


@pytest.mark.parametrize("output", ["It isn't 5.", "More than $5", "at least 5", "half of 5"])
def test_a_denial_or_a_bound_is_not_the_number(output):
    assert NumericMatch().vote({"output": output, "reference": "5"}).status == "fail"
