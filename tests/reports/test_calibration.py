import re
from xml.etree import ElementTree

import pytest

from jurygraph import Policy
from tests.recorded import fitted, quickly, simulate


def pictures(html):
    found = map(ElementTree.fromstring, re.findall(r"<svg.*?</svg>", html, re.DOTALL))
    return {picture.get("aria-label"): picture for picture in found}


@pytest.mark.parametrize("max_error", [None, 0.08])
def test_the_page_and_the_notebook_have_four_pictures_and_load_nothing(tmp_path, max_error):
    fitted(max_error).report(tmp_path / "report.html")
    for html in ((tmp_path / "report.html").read_text("utf-8"), fitted(max_error)._repr_html_()):
        assert len(pictures(html)) == 4
        assert not re.search(r"https?:|<script|<img|url\(", html)
        for picture in pictures(html).values():
            _, _, width, height = map(float, picture.get("viewBox").split())
            for dot in picture.iter("circle"):
                assert 0 <= float(dot.get("cx")) <= width
                assert 0 <= float(dot.get("cy")) <= height


def test_a_more_accurate_judge_is_drawn_further_right():
    picture = pictures(fitted()._repr_html_())["accuracy by judge"]
    places = {
        row.find("text").text: float(row.find("circle").get("cx")) for row in picture.iter("g")
    }
    assert places["ace"] > places["good"] > places["coin"] > places["liar"]


def test_the_text_gives_the_certificate_with_its_assumption_and_the_measured_figures():
    policy = fitted(0.08)
    text = " ".join(str(policy).split())
    assert "on cases like those labelled, the policy is wrong on at most 8%" in text
    assert f"right on {policy.measured.accuracy:.1%} of those" in text
    assert f"passes {policy.measured.false_pass:.1%} of the cases labelled fail" in text


def test_a_loaded_policy_shows_what_it_kept():
    loaded = Policy.of(fitted().to_dict())
    assert str(fitted()).endswith(str(loaded).split("\n\n")[-1])
    assert f"{loaded.measured.accuracy:.1%}" in loaded._repr_html_()


def test_names_and_ids_stay_text():
    name = '</svg><script>"{x}\x1b[2J'
    rows = [row | {name: row["ace"]} for row in simulate(60)]
    policy = quickly([*rows, rows[0] | {"id": name, "label": "", "good": 1, "fair": 0}])
    html = policy._repr_html_()
    assert len(pictures(html)) == 4
    assert "<script" not in html
    assert "\x1b" not in html + str(policy)
    assert '</svg><script>"{x}\\x1b[2J' in str(policy)
