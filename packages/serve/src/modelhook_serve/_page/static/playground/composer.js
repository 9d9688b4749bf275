// The box in which a message is written and files are attached.

import { button, fill, h, problem } from "../shared/dom.js";
import { count } from "../shared/format.js";

const UNKNOWN = "application/octet-stream";

export class Composer {
  #files = [];
  #reading = Promise.resolve();
  #busy = false;
  #mostBytes;
  #text = h("textarea", {
    rows: 1,
    placeholder: "Write a message",
    "aria-label": "Message",
    "data-first": true,
  });
  #attached = h("div", { class: "row attached" });
  #trouble = h("div");
  #send = h("button", { class: "primary" }, "Send");
  #stop;

  /** `send(parts)` returns whether it took the message. */
  constructor({ send, stop, maxBody }) {
    this.#mostBytes = Math.floor(maxBody * 0.75); // Base64 adds a third
    this.#stop = button("Stop", stop);
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.#attach([...picker.files]);
      picker.value = "";
    });
    const take = (event, { files }) => {
      if (!files.length) return;
      event.preventDefault();
      this.#attach([...files]);
    };
    this.#text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.element.requestSubmit();
    });
    this.element = h(
      "form",
      {
        class: "composer",
        onsubmit: (event) => {
          event.preventDefault();
          this.#reading.then(() => this.#submit(send));
        },
        // Cells from a spreadsheet are copied as text and as a picture, and the text is what is meant.
        onpaste: (event) => event.clipboardData.getData("text/plain") || take(event, event.clipboardData),
        ondrop: (event) => take(event, event.dataTransfer),
        ondragover: (event) => event.preventDefault(),
      },
      this.#trouble,
      this.#attached,
      h(
        "div",
        { class: "entry" },
        this.#text,
        picker,
        button("Attach", () => picker.click(), "quiet"),
        this.#stop,
        this.#send,
      ),
    );
    this.busy = false;
  }

  set busy(busy) {
    if ([this.#send, this.#stop].includes(document.activeElement)) this.focus();
    this.#busy = this.#send.hidden = busy;
    this.#stop.hidden = !busy;
  }

  focus() {
    this.#text.focus();
  }

  /** Puts a message back, before whatever has been written since. */
  edit(parts) {
    this.#text.value = [parts.find((part) => part.type === "text")?.text, this.#text.value]
      .filter(Boolean)
      .join("\n");
    this.#list([...parts.filter((part) => part.type === "file"), ...this.#files]);
    this.focus();
  }

  #submit(send) {
    const text = this.#text.value;
    const parts = [...this.#files, ...(text.trim() ? [{ type: "text", text }] : [])];
    if (this.#busy || !parts.length || !send(parts)) return;
    this.#text.value = "";
    this.#list([]);
    fill(this.#trouble);
  }

  #attach(files) {
    fill(this.#trouble);
    for (const file of files) {
      this.#reading = this.#reading
        .then(() => asPart(file, this.#mostBytes))
        .then((part) => this.#list([...this.#files, part]))
        .catch((error) =>
          this.#trouble.append(problem({ message: `${file.name} was not attached. ${error.message}` })),
        );
    }
  }

  #list(files) {
    this.#files = files;
    const chip = (part) => {
      const onclick = () => {
        this.#list(files.filter((each) => each !== part));
        this.focus();
      };
      const remove = h(
        "button",
        { type: "button", class: "quiet", "aria-label": `Remove ${part.filename}`, onclick },
        "×",
      );
      return h("span", { class: "chip" }, part.filename, remove);
    };
    fill(this.#attached, files.map(chip));
  }
}

/** The server tells the type from the name and the content, since Windows calls a CSV file an Excel sheet. */
async function asPart(file, mostBytes) {
  if (!file.size) throw new Error("It is empty.");
  if (file.size > mostBytes)
    throw new Error(`It is larger than this server's limit of ${count(mostBytes)} bytes.`);
  const url = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), {
      onload: () => resolve(reader.result),
      onerror: () => reject(reader.error),
    });
    reader.readAsDataURL(file);
  });
  const unnamedText = ["", UNKNOWN].includes(file.type) && !/[\0\ufffd]/.test(await file.text());
  return { type: "file", url, filename: file.name, mediaType: unnamedText ? "text/plain" : UNKNOWN };
}
