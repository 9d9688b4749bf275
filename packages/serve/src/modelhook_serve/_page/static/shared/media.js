// Attachments and generated media. Only data that is already here is shown: an address becomes a link.

import { h, link } from "./dom.js";

export function media({ url, type, name }) {
  if (!url.startsWith("data:")) {
    const what = type.startsWith("image/") ? "Image" : "File";
    const host = URL.canParse(url) && new URL(url).host;
    return h(
      "span",
      { class: "chip" },
      link(url, `${what} not loaded: ${name || url}`, name && host && ` (${host})`),
    );
  }
  if (/^image\/(png|jpeg|gif|webp|avif|$)/.test(type)) {
    return h("img", { class: "media", src: url, alt: name || "An image" });
  }
  if (isSamples(type)) return speech([url], type);
  if (/^(audio|video)\//.test(type)) return h(type.slice(0, 5), { class: "media", src: url, controls: true });
  const inert = `data:application/octet-stream;base64,${url.slice(url.indexOf(",") + 1)}`;
  return h("a", { class: "chip", href: inert, download: name || "attachment" }, name || type);
}

export const isSamples = (type) => /^audio\/(l16|pcm)/i.test(type);

/** Models speak in pieces of bare 16-bit samples, which a browser plays only as one WAV file. */
export function speech(urls, type) {
  const ascii = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));
  const pieces = urls.map((url) => ascii(atob(url.slice(url.indexOf(",") + 1))));
  const size = pieces.reduce((sum, piece) => sum + piece.length, 0);
  const rate = Number(type.match(/rate=(\d+)/)?.[1] ?? 24000);
  const [long, short] = [Uint32Array, Uint16Array].map(
    (kind) =>
      (...numbers) =>
        kind.from(numbers),
  );
  const format = [long(16), short(1, 1), long(rate, rate * 2), short(2, 16)];
  const file = ["RIFF", long(36 + size), "WAVEfmt ", ...format, "data", long(size), ...pieces];
  return h("audio", {
    class: "media",
    src: URL.createObjectURL(new Blob(file, { type: "audio/wav" })),
    controls: true,
  });
}
