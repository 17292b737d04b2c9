"""The page of `kiln check --html`, in headless Chromium."""

import html
import json
import re
import subprocess

import tensorkiln as tk
import tosa_models
from harness import kiln
from tflite_builder import options

PRELUDE = """
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((item) => item.textContent);
function search(text, key) {
  const box = document.getElementById("search");
  box.value = text;
  box.dispatchEvent(new Event("input"));
  if (key) box.dispatchEvent(new KeyboardEvent("keydown", { key }));
}
function click(node) {
  const { x, y, width, height } = node.getBoundingClientRect();
  for (const type of ["pointerdown", "pointerup"])
    node.dispatchEvent(new PointerEvent(type, { clientX: x + width / 2, clientY: y + height / 2, bubbles: true }));
}
const seen = {};
"""


def browse(page, actions):
    """Runs a script after the page's own, and gives what it put into `seen`. Any message on the console fails."""
    finish = "page.drawing.draw = () => {}; document.body.textContent = JSON.stringify(seen);"
    driven = page.with_name("driven.html")
    script = f"<script>{{{PRELUDE}{actions}{finish}}}</script>"
    driven.write_text(page.read_text().replace("</body>", f"{script}</body>"))
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    flags += " --no-first-run --enable-logging=stderr --window-size=1400,900 --dump-dom"
    command = ["chromium", *flags.split(), f"--user-data-dir={page.parent / 'profile'}", driven.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "CONSOLE" not in result.stderr
    return json.loads(html.unescape(re.search("<body>(.*)</body>", result.stdout, re.DOTALL)[1]))


def test_the_page_marks_blockers_finds_nodes_and_keeps_names_as_text(tmp_path):
    model, page = tmp_path / "<i>.tflite", tmp_path / "report.html"
    model.write_bytes(tosa_models.around("<b>Op", ("</script><b>", "middle", tosa_models.HOSTILE)).build())
    kiln("check", model, "--html", page, status=1)
    assert not re.search(r"https?:|\bsrc=|@import|url\(|href=\"(?!data:)", page.read_text())
    seen = browse(
        page,
        """
        seen.header = texts("h1, .verdict");
        seen.names = texts(".row .name");
        seen.drawn = all(".node").sort((a, b) => a.getBoundingClientRect().y - b.getBoundingClientRect().y)
          .map((node) => node.classList[1]);
        seen.edges = all(".edge")[0].getAttribute("d").split("M").length - 1;
        click(all(".node.blocked")[0]);
        seen.blocker = texts("#details")[0];
        search("SCRIPT><B> exp", "Enter");
        seen.found = [texts(".row .title"), all(".node:not(.faded)").length];
        seen.details = texts("#details")[0];
        seen.markup = all("b, i").length;
        """,
    )
    assert seen["header"] == [str(model), "✕ Does not compile", "✕ Not TOSA 1.0"]
    assert seen["names"] == ["x", "</script><b>", "middle", tosa_models.HOSTILE, tosa_models.HOSTILE]
    assert (seen["drawn"], seen["edges"]) == (["port", "fine", "blocked", "fine", "port"], 4)
    assert "needs the device's own implementation" in seen["blocker"]
    assert seen["found"] == [["EXP"], 1]
    for text in ("</script><b>", "float32[2, 3]", "6 FLOP, 50.0% of all"):
        assert text in seen["details"]
    assert seen["markup"] == 0


def test_thousands_of_nodes(tmp_path, m):
    values = [m.input(m.floats(2))]
    for step in range(3000):
        other = values[max(len(values) - int(m.random.choice([2, 3, 7, 30, 500])), 0)]
        operator = ("Mine", None) if step == 2500 else ("ADD", options("Add"))
        values.append(m.op(operator[0], [values[-1], other], operator[1], shape=(2,), result=f"step{step}."))
    fan = [m.op("NEG", [values[0]], shape=(2,)) for _ in range(300)]
    tk.check(m.build(values[-1], *fan), html=tmp_path / "report.html")
    seen = browse(
        tmp_path / "report.html",
        """
        const { nodes, edges } = page.graph;
        const placed = [...nodes].sort((a, b) => a.y - b.y || a.x - b.x);
        const overlap = (a, b) => a.y === b.y && !(b.x - a.x >= NODE_WIDTH);
        seen.overlaps = placed.slice(1).filter((node, i) => overlap(placed[i], node)).length;
        seen.upward = edges.filter(({ from, to }) => !(from.y < to.y)).length;
        seen.first = texts(".node.blocked > title");
        seen.elements = all("*").length;
        search("step2999.", "Enter");
        seen.found = texts(".node.selected > title");
        document.getElementById("zoom-fit").click();
        seen.distant = all(".distant").reduce((count, path) => count + path.getAttribute("d").split("M").length - 1, 0);
        """,
    )
    assert (seen["overlaps"], seen["upward"]) == (0, 0)
    assert (seen["first"], seen["found"]) == (["step2500."], ["step2999."])
    assert seen["elements"] < 3000
    assert seen["distant"] == 1 + 3300 + 301
