// The style and the script of a report's page. The page can be read without the script, which only links its parts.
#pragma once

namespace lisse {

inline constexpr const char* kPageStyle = R"css(
:root { color-scheme: light dark; --paper: #fff; --ink: #1d232b; --faint: #66707c; --rule: #dde2e8; --tint: #f3f5f8;
  --accent: #2563b8; --lit: #ffefb8; --alarm: #b8372b; }
@media (prefers-color-scheme: dark) { :root { --paper: #14181d; --ink: #dfe4ea; --faint: #93a0ae; --rule: #2d353f;
  --tint: #1c222a; --accent: #74aaf2; --lit: #4d4218; --alarm: #f08a80; } }
* { box-sizing: border-box; }
body { margin: 0; height: 100vh; display: flex; flex-direction: column; background: var(--paper); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; }
header { padding: 12px 20px 8px; border-bottom: 1px solid var(--rule); }
h1 { margin: 0; font-size: 20px; overflow-wrap: anywhere; }
h2 { margin: 18px 0 6px; font-size: 15px; overflow-wrap: anywhere; }
header p, figcaption, .faint { color: var(--faint); }
header p, figure { margin: 2px 0; }
figcaption { font-size: 12px; }
svg { display: block; width: 100%; height: 84px; margin-top: 6px; background: var(--tint); }
rect { fill: var(--accent); opacity: .5; cursor: pointer; }
rect.peak { fill: var(--alarm); }
rect:hover, rect.lit { opacity: 1; }
main { flex: 1; min-height: 0; display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); }
main > * { overflow: auto; padding: 0 20px 20px; }
#source { border-right: 1px solid var(--rule); }
nav { position: sticky; top: 0; z-index: 1; padding: 8px 0; background: var(--paper); }
nav a { margin-right: 18px; color: var(--accent); text-decoration: none; }
section { scroll-margin-top: 40px; }
pre, .code { margin: 0; font: 12px/1.55 ui-monospace, monospace; white-space: pre; tab-size: 4; }
section .code { overflow-x: auto; }
.code div { width: max-content; min-width: 100%; }
.code i { display: inline-block; width: 4.5em; padding-right: 1em; text-align: right; color: var(--faint);
  font-style: normal; user-select: none; }
#source [data-lines] { cursor: pointer; box-shadow: inset 3px 0 var(--accent); }
#source .break { box-shadow: inset 3px 0 var(--alarm); }
.lit { background: var(--lit); }
summary { display: grid; grid-template-columns: 3em minmax(0, 1fr) 7em 5.5em; gap: 8px; padding: 3px 4px;
  border-top: 1px solid var(--rule); cursor: pointer; }
summary small { display: block; color: var(--faint); }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
details pre { max-height: 24em; margin: 0 4px 8px 3.6em; padding: 8px; overflow: auto; background: var(--tint); }
table { width: 100%; border-collapse: collapse; }
td { padding: 3px 8px 3px 4px; border-top: 1px solid var(--rule); vertical-align: top; }
)css";

inline constexpr const char* kPageScript = R"js(
const linked = [...document.querySelectorAll("[data-lines]")];
const linesOf = (element) => element.dataset.lines.split(" ").filter(Boolean);
const isSource = (element) => element.closest("#source") !== null;
function select(chosen) {
  const lines = new Set(linesOf(chosen));
  const lit = linked.filter((other) => other === chosen ||
    (isSource(other) !== isSource(chosen) && linesOf(other).some((line) => lines.has(line))));
  for (const element of document.querySelectorAll(".lit")) element.classList.remove("lit");
  for (const element of lit) element.classList.add("lit");
  lit.find((other) => other !== chosen && other.closest("main"))?.scrollIntoView({block: "nearest"});
}
document.addEventListener("click", ({target}) => {
  const kernel = document.getElementById("k" + target.dataset?.kernel);
  if (kernel) {
    kernel.open = true;
    kernel.scrollIntoView({block: "center"});
  }
  const chosen = kernel ?? target.closest("[data-lines]");
  if (chosen) select(chosen);
});
// Equal kernels share one copy of their assembly.
document.addEventListener("toggle", ({target}) => {
  const slot = target.querySelector("[data-code]");
  if (slot) slot.textContent = document.getElementById(slot.dataset.code).textContent;
}, true);
)js";

}  // namespace lisse
