// The form that asks for an operator's token.

import { session } from "./api.js";
import { brand, notice } from "./components.js";
import { Component, createRef, h } from "./dom.js";

export class SignIn extends Component {
  state = { failure: session.takeReason() };
  input = createRef();

  componentDidMount() {
    this.input.current.focus();
  }

  submit(event) {
    event.preventDefault();
    session.open(this.input.current.value.trim())
      .then(this.props.onSignedIn, (error) => this.setState({ failure: error.message }));
  }

  render(_, { failure }) {
    return h("form.card.sign-in", { onSubmit: (event) => this.submit(event) },
      brand(),
      h("label", "Operator token", h("input", { ref: this.input, name: "token", type: "password", required: true })),
      h("small", h("code", "fjudge up"), " writes this token to the file admin.token in its data folder."),
      h("div", { role: "alert" }, failure && notice("bad", failure)),
      h("button.primary", "Sign in"));
  }
}
