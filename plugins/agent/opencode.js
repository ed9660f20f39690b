// A plugin for opencode, which applies the last permission rule that matches. The rules
// that xfer-adapterd gives in OPENCODE_PERMISSION come last, and would turn the user's
// "deny" into "ask". This moves them to the front, so that the user's rules win.
const asked = ["bash", "edit", "webfetch", "websearch"];

export const KeepUsersRules = async () => ({
  config: async (config) => {
    const ours = {}, users = {}, last = {};
    for (const [key, rule] of Object.entries(config.permission ?? {})) {
      if (key === "task*") last[key] = rule;
      else if (asked.some((tool) => key === tool + "*")) ours[key] = rule;
      else if (key === "*" || asked.includes(key)) users[key] = withoutBlanketAllow(rule);
      else users[key] = rule;
    }
    config.permission = { ...ours, ...users, ...last };
  },
});

// Allowing everything is opencode's default, and no choice that the user made for a worker.
function withoutBlanketAllow(rule) {
  const patterns = typeof rule === "string" ? { "*": rule } : rule;
  return Object.fromEntries(Object.entries(patterns).filter(([pattern, action]) => pattern !== "*" || action !== "allow"));
}
