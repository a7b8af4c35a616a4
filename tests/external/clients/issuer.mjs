// A real OpenID Connect provider, with its own sign-in pages. It listens on a port of loopback,
// behind a proxy that is known as `issuer`. Those whose name starts with "staff" have that role.
import { generateKeyPairSync, randomUUID } from "node:crypto";

import Provider from "oidc-provider";

const [issuer, port] = process.argv.slice(2);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  scopes: ["openid", "offline_access", "tools"],
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({
        audience,
        scope: "tools",
        accessTokenFormat: "jwt",
      }),
    },
  },
  extraTokenClaims: (_, { accountId }) => ({
    email: `${accountId}@example.com`,
    groups: accountId.startsWith("staff") ? ["staff"] : [],
  }),
});
// Its pages would load a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import .*/g, "");
});
provider.proxy = true;
provider.listen(Number(port), "127.0.0.1");
