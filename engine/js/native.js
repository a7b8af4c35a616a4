/**
 * What the engine's Rust provides.
 *
 * @typedef {object} Native
 * @property {object} hooks The functions that QuickJS calls: `resolve`, `load` and `trackRejection`.
 * @property {(question: {head: string, body?: Uint8Array}) => object} ask Waits for the host's answer.
 * @property {(path: string) => string | undefined} builtinSource The text of a vendored module.
 * @property {(specifier: string, folder: string, isImport: boolean) => {path: string, format?: string}} resolve
 * @property {() => void} forgetFiles Frees what `resolve` remembers of the disk.
 * @property {(source: string) => {isModule: boolean, names: string[], reexports: string[]}} scan
 * @property {(source: string) => {isModule: boolean, imported: string[], required: string[]}} findImports
 * @property {(source: string, path: string) => {code: string, positions: Uint32Array}} stripTypes
 * @property {(name: string) => void} compileModule
 * @property {(name: string) => [Promise<void>, {namespace: object}]} evaluateModule
 * @property {(source: string, name: string) => unknown} evaluateScript
 * @property {() => void} runJobs Runs promise callbacks until there are none.
 * @property {() => unknown} asyncContext A value that follows each `await` and `then`.
 * @property {(context: unknown) => unknown} swapAsyncContext
 * @property {() => number} heapBytes
 * @property {(bytes: number) => void} postponeCollection Looks for no cycles until the heap is this large.
 * @property {(text: string) => Uint8Array} encodeUtf8 The text must be well formed.
 * @property {(bytes: Uint8Array, start?: number, end?: number) => string} decodeUtf8
 * @property {(folder: string) => void} setWorkingFolder
 * @property {(folders: string[]) => void} watchOutside Notes any later use of a path outside these folders.
 * @property {() => boolean} dependsOnFiles Whether such a path was used, or any file is open.
 */

/** @type {Native} */
export const native = import.meta.native;

/** @param {string} text */
export const utf8 = (text) => native.encodeUtf8(text.toWellFormed());
