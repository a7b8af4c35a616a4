// The types of the module that Toolbay gives to scripts. Only an editor reads this file.
declare module "toolbay" {
  /** A schema from zod 4.2 or later, or from another library that gives a Standard JSON Schema. */
  interface LibrarySchema<Parsed> {
    readonly "~standard": { readonly types?: { readonly output: Parsed } };
  }

  interface JsonSchema {
    readonly "~standard"?: never;
    readonly [keyword: string]: unknown;
  }

  export interface Tool<Arguments = any, Result = unknown> {
    name: string;
    /** What it does, written for a model. */
    description?: string;
    /** The arguments are checked against this before `execute` runs. */
    inputSchema?: LibrarySchema<Arguments> | JsonSchema;
    outputSchema?: LibrarySchema<unknown> | JsonSchema;
    /** Calls to show a model, and for `toolbay test` to run. */
    examples?: { description?: string; arguments: object; output?: unknown }[];
    /** It changes nothing. The sandbox enforces this. */
    isReadOnly?: boolean;
    isDestructive?: boolean;
    /** It may run beside the plugin's other calls. */
    isConcurrencySafe?: boolean;
    requiresApproval?: boolean;
    riskLevel?: "low" | "medium" | "high";
    roles?: string[];
    /** A model finds it by searching, and not in the tool list. */
    deferred?: boolean;
    searchHints?: string[];
    limits?: Record<string, string | number>;
    execute(args: Arguments): Result;
  }

  /** Registers a tool. */
  export function buildTool<Arguments = any, Result = unknown>(tool: Tool<Arguments, Result>): Readonly<Tool<Arguments, Result>>;

  /** Tells the caller that its arguments are at fault, so that it can correct them. */
  export class InvalidArguments extends Error {}

  /** Return this in place of a bare value to add remarks for the model, or media. */
  export class Output<Data = unknown> {
    constructor(data: Data, extras?: { messages?: string[]; media?: { mimeType: string; bytes: Uint8Array; uri?: string }[] });
    data: Data;
  }

  /** Writes a line to the call log. */
  export function log(message: string, level?: "debug" | "info" | "warn" | "error"): void;

  /** Tells the caller how far the work has come. */
  export function progress(done: number, total?: number, message?: string): void;

  /** Gives the plugin's config, its folders, and who is calling. It works only inside `execute`. */
  export function context(): {
    callId: string;
    principal: string;
    config: Record<string, any>;
    folders: { name: string; path: string; access: "read" | "write" }[];
    cwd: string | null;
    /** The user's home folder, if the path of a granted folder shows it. */
    home?: string;
    /** How many bytes the call may send and receive, if it may reach the network. */
    transferLimit?: number;
    remainingMs: number;
  };

  /** Gives the output of a tool of one of the manifest's `dependencies`, or throws `CallError`. */
  export function call<Result = any>(tool: string, args?: object): Result;

  export class CallError extends Error {
    /** The host's error code, such as `TIMEOUT`. */
    code: string;
  }

  /** The plugin's own keys, which outlast a call. The manifest asks for them with `capabilities.key_value`. */
  export const keyValue: {
    get<Value = any>(key: string): Value | undefined;
    set(key: string, value: unknown): void;
    delete(key: string): void;
    /** Gives all the keys, sorted. */
    keys(): string[];
    /** Adds to a whole number in one step, and gives the sum. A missing key counts as 0. */
    increment(key: string, by?: number): number;
    /** Sets `key` to `change(value)` in one step, and gives that. If another call gets in first, `change` runs again. */
    update<Value = any>(key: string, change: (value: Value | undefined) => Value): Value;
  };

  /** The store refused an operation, as it does when the quota is full. */
  export class KeyValueError extends Error {}
}
