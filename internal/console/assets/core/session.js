// Who is logged in, and so what the console offers. The node decides what is allowed.

/** @import { Self } from "./types.js" */

class Session {
  /** @type {Self} */
  self = { principal: "", namespace: "", role: "member" };

  /** @param {Self} self */
  begin(self) {
    this.self = self;
  }

  get seesCluster() {
    return this.self.seesCluster === true;
  }

  get isSuperuser() {
    return this.self.role === "superuser";
  }

  get managesTenants() {
    return this.self.role !== "member";
  }
}

export const session = new Session();
