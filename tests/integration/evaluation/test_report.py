"""The HTML reports, in a browser."""

import itertools
from pathlib import Path

import pytest
from helpers.evaluation import write_detections_json
from PIL import Image

CLASS_NAMES = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror="document.title=\'ran\'">',
]
GET_STYLES = "all => all.map(e => getComputedStyle(e)).map(s => [s.stroke, s.strokeDasharray])"
GET_BOUNDS = "all => all.map(e => e.getBoundingClientRect().toJSON())"
GET_DECODED_WIDTH = """element => {
    const image = new Image();
    image.src = element.href.baseVal;
    return image.decode().then(() => image.width);
}"""


def get_report_url():
    return Path("report/index.html").absolute().as_uri()


@pytest.fixture
def report_arguments():
    """One true positive, one classification error, and one false negative in a missing image."""
    Image.new("RGB", (768, 576), "teal").save("a&b.jpg")
    Path("list.names").write_text("\n".join(CLASS_NAMES))
    Path("list.txt").write_text(
        "a&b.jpg 128,222,314,540,0 470,80,690,170,1\nmissing.jpg 1,1,50,50,1\n"
    )
    rows = [
        (CLASS_NAMES[0], 0.9, [128, 222, 314, 540]),
        (CLASS_NAMES[0], 0.95, [470, 80, 690, 170]),
    ]
    return *write_detections_json({"a&b.jpg": rows}), "--data", "list.txt", "--report", "report"


def test_report_is_self_contained_and_shows_the_metrics(
    run_command, report_arguments, browser_page
):
    run_command("evaluate", *report_arguments)
    requested_urls = []
    browser_page.on("request", lambda request: requested_urls.append(request.url))
    browser_page.goto(get_report_url())

    assert [url for url in requested_urls if not url.startswith("data:")] == [get_report_url()]
    assert browser_page.title() == "Evaluation: mAP 25.0"
    assert browser_page.locator("script, img").count() == 0
    assert browser_page.locator("#classes tbody th").all_inner_texts() == CLASS_NAMES[::-1]
    assert browser_page.locator("#curves polygon").count() == 2

    error_rows = browser_page.locator("#errors tbody tr").all_inner_texts()
    error_counts = dict(row.split("\t")[:2] for row in error_rows)
    nonzero_counts = {name: count for name, count in error_counts.items() if count != "0"}
    assert nonzero_counts == {"wrong class": "1", "missed": "1"}
    matrix_cells = browser_page.locator("#matrix td").all_inner_texts()
    assert matrix_cells == ["1", "", "", "1", "", "1", "", "", ""]
    assert browser_page.locator("#images figcaption").all_inner_texts() == [
        "a&b.jpg: 1 wrong class",
        "missing.jpg (image not found): 1 missed",
    ]

    image = browser_page.locator("#images image")
    image_bounds = image.bounding_box()
    box_bounds = browser_page.locator("#images .true-positive rect").first.bounding_box()
    relative_x = (box_bounds["x"] - image_bounds["x"]) / image_bounds["width"]
    assert relative_x == pytest.approx(128 / 768, abs=0.01)
    assert image.evaluate(GET_DECODED_WIDTH) == 640


def test_report_overwrites_only_an_earlier_report(
    run_command, run_expecting_error, report_arguments
):
    for _ in range(2):
        run_command("evaluate", *report_arguments)
    page_path = Path("report/index.html")
    page_path.write_text("user content")
    message = run_expecting_error("evaluate", *report_arguments)
    assert str(page_path) in message
    assert "--report" in message
    assert page_path.read_text() == "user content"


def test_data_report_embeds_images_and_escapes_class_names(
    run_command, report_arguments, browser_page
):
    Path("list.txt").write_text("a&b.jpg 128,222,314,540,0 470,80,690,170,1")
    run_command("inspect", "list.txt", "--report", "report")
    browser_page.goto(get_report_url())
    assert browser_page.title() == "Data: list.txt"
    assert browser_page.locator("tr th:first-child").all_inner_texts()[2:] == CLASS_NAMES
    assert browser_page.locator("img").evaluate_all("all => all.map(e => e.naturalWidth)") == [640]


def test_overlay_has_disjoint_labels_and_a_distinct_style_for_difficult_boxes(
    run_command, browser_page
):
    Image.new("RGB", (500, 375)).save("a.jpg")
    boxes = [[20 + 22 * index, 100, 50 + 22 * index, 160] for index in range(20)]
    annotations = [",".join(map(str, [*box, 0])) for box in boxes]
    Path("list.txt").write_text(f"a.jpg {' '.join(annotations)} 10,300,60,370,0,1")
    Path("list.names").write_text("person")
    arguments = write_detections_json({"a.jpg": [("person", 0.9, box) for box in boxes[1:]]})
    run_command("evaluate", *arguments, "--data", "list.txt", "--report", "report")
    browser_page.goto(get_report_url())

    label_bounds = browser_page.locator("#images text").evaluate_all(GET_BOUNDS)
    assert len(label_bounds) >= 15
    for first, second in itertools.combinations(label_bounds, 2):
        overlap_width = min(first["right"], second["right"]) - max(first["left"], second["left"])
        overlap_height = min(first["bottom"], second["bottom"]) - max(first["top"], second["top"])
        assert min(overlap_width, overlap_height) < 1
    assert browser_page.locator("#images .missed text").all_text_contents() == ["person"]

    styles = browser_page.locator("#images rect").evaluate_all(GET_STYLES)
    assert len(styles) == 40
    difficult_color, difficult_dashes = styles.pop(20)
    for color, dashes in styles:
        assert color != difficult_color
        assert dashes != difficult_dashes
