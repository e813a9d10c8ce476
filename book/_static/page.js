// What the other scripts share, on the site and in the PDF.

/** Wait until the maths has its final size. */
async function typeset() {
  if (document.readyState !== "complete") {
    await new Promise((resolve) => addEventListener("load", resolve));
  }
  await window.MathJax?.startup?.promise;
}

/** Keep a value for this page, as long as the tab is open. */
function remember(key, value) {
  try {
    sessionStorage.setItem(`${location.pathname} ${key}`, JSON.stringify(value));
  } catch {} // the reader has blocked storage
}

function recall(key) {
  try {
    return JSON.parse(sessionStorage.getItem(`${location.pathname} ${key}`));
  } catch {
    return null;
  }
}
