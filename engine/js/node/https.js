// `node:https`.

import { moduleFor } from "./http.js";

export default moduleFor("https:", 443);
