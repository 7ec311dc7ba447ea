// Buttons that do something, and the message that says how it went.

import { ApiError, getBlob } from "./api.js";
import { Component, h } from "./dom.js";

const GOOD_NEWS_MS = 8000; // any other message stays until it is dismissed or replaced

const announce = (message) => dispatchEvent(new CustomEvent("outcome", { detail: message }));

// Shows the latest action's message, wherever the page is scrolled to.
export class Outcome extends Component {
  componentDidMount() {
    addEventListener("outcome", ({ detail: message }) => {
      clearTimeout(this.timer);
      if (message?.tone === "good") this.timer = setTimeout(() => announce(null), GOOD_NEWS_MS);
      this.setState({ message });
    });
  }

  render(_, { message }) {
    return h("div.outcome", { role: "status" }, message && h(`div.notice.${message.tone}`,
      h("span", message.text), h("button", { type: "button", onClick: () => announce(null) }, "Dismiss")));
  }
}

class ActionButton extends Component {
  async act() {
    const { name, question, action, changesNothing } = this.props;
    if (this.state.isBusy || (question && !confirm(question))) return;
    this.setState({ isBusy: true });
    announce(null);
    try {
      announce(await action());
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error); // a bug in the console
      const doubt = error.status === 0 && !changesNothing ? " It may still have been carried out." : "";
      announce({ tone: "bad", text: `${name} failed: ${error.message}.${doubt}` });
    }
    this.setState({ isBusy: false });
    if (!changesNothing) dispatchEvent(new Event("refresh"));
  }

  // A disabled button would lose the focus, so a busy one is only marked.
  render({ label }, { isBusy }) {
    return h("button", { type: "button", "aria-disabled": isBusy, onClick: () => this.act() }, label);
  }
}

// Show a button that asks `question`, if there is one, calls `action`, and then loads the page again.
// `action` may return a message, { tone, text }. If it throws, the failure is reported.
export const actionButton = (label, question, action) => h(ActionButton, { label, name: label, question, action });

// Show a button that saves the response of a route as a file.
export function downloadButton(label, fileName, route, params) {
  async function action() {
    const href = URL.createObjectURL(await getBlob(route, params));
    Object.assign(document.createElement("a"), { href, download: fileName }).click();
    URL.revokeObjectURL(href);
  }
  return h(ActionButton, { label, name: `The download of ${fileName}`, action, changesNothing: true });
}
