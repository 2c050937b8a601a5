// Numbers and times as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const time = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const NONE = "–";

export const number = (n) => whole.format(n);

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const rate = (n) => (n > 0 && n < 9.95 ? Math.max(n, 0.1).toFixed(1) : number(n));

// percent never rounds some failures down to none, or some successes away.
export function percent(part, all) {
  if (!all) return NONE;
  const p = (100 * part) / all;
  if (p > 0 && p < 1) return "<1%";
  return `${p < 99.999 ? Math.min(Math.round(p), 99) : 100}%`;
}

export function duration(ms) {
  if (ms < 9.95) return `${Number(ms.toFixed(1))} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 2 : 1))} s`;
  return span(ms);
}

export function span(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 48 * 3600) return `${Math.floor(s / 3600)} h`;
  return `${Math.floor(s / 86400)} days`;
}

export const ago = (then, now) => (now - then < 2000 ? "just now" : `${span(now - then)} ago`);

export const clock = (ms) => time.format(ms);

const ruler = new OffscreenCanvas(0, 0).getContext("2d");
const characters = new Intl.Segmenter();

// clip shortens text to a width in pixels. It cuts out the middle, since long names
// tend to differ at their ends, and keeps each character whole.
export function clip(text, font, width) {
  ruler.font = font;
  const parts = Array.from(characters.segment(text), (part) => part.segment);
  for (let keep = Math.min(parts.length >> 1, 24); keep > 0 && ruler.measureText(text).width > width; keep--) {
    text = `${parts.slice(0, keep).join("")}…${parts.slice(-keep).join("")}`;
  }
  return text;
}

// version shortens a commit or a content hash as git does.
export const version = (text) => (/^[0-9a-f]{16,}$/.test(text) ? text.slice(0, 8) : text);
