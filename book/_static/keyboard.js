// Mends to the theme for a reader with only a keyboard. It needs the sliders of explore.js.

/** Add a second link beside "Skip to main content". */
function offerFirstSlider() {
  const sliders = [...document.querySelectorAll(".explore input")];
  const slider = sliders.find((input) => !input.closest("details"));
  if (!slider) return;
  const properties = { href: "#main-content", textContent: "Skip to the first slider" };
  const link = Object.assign(document.createElement("a"), properties);
  link.addEventListener("click", (event) => {
    event.preventDefault();
    slider.focus({ preventScroll: true });
    slider.closest(".explore").scrollIntoView({ behavior: "instant" });
  });
  document.getElementById("pst-skip-link").append(link);
}

/** The theme takes the focus from these buttons as they are pressed, and so cannot give it back. */
function keepFocusOnButtons() {
  const buttons = ".primary-toggle, .secondary-toggle, .search-button, .theme-switch-button";
  for (const button of document.querySelectorAll(buttons)) {
    // It does so only to put the button's tooltip away.
    button.blur = () => window.bootstrap?.Tooltip.getInstance(button)?.hide();
  }
}

document.addEventListener("DOMContentLoaded", () => {
  offerFirstSlider();
  keepFocusOnButtons();
});
