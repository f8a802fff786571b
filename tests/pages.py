"""What must hold on every page, measured in the browser."""

_LEAST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => ((value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
  const ratios = [];
  for (const node of document.querySelectorAll("main *")) {
    const hasText = [...node.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
    if (!hasText || !node.checkVisibility()) continue;
    let background, opacity = 1;
    for (let outer = node; outer; outer = outer.parentElement) {
      const style = getComputedStyle(outer);
      opacity *= style.opacity;
      if (channels(style.backgroundColor)[3] !== 0) background ??= channels(style.backgroundColor);
    }
    const ink = channels(getComputedStyle(node).color);
    const share = opacity * (ink[3] ?? 1);
    const seen = ink.map((value, index) => share * value + (1 - share) * background[index]);
    const [one, other] = [luminance(seen) + 0.05, luminance(background) + 0.05];
    ratios.push(Math.max(one / other, other / one));
  }
  return Math.min(...ratios);
}"""


def assert_legible(page):
    """Nothing overflows at 320 px, and all text has WCAG's contrast of 4.5, in light and in dark mode."""
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert 4.5 <= page.evaluate(_LEAST_CONTRAST) < 21


def requests_of(page):
    """The list, which goes on growing, of the addresses that a page asks for."""
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    return requested
