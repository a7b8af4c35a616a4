/** How jco bundles the project into the one module that a component holds. */
export default {
  external: [/^toolbay:/, /^wasi:/],
  resolve: {
    // A component is nearer to a browser than to Node, so a package's browser build suits it best.
    aliasFields: [["browser"]],
    conditionNames: ["browser"],
    // `main` before `module`, since a package that is loaded by require() expects its CommonJS form.
    mainFields: ["browser", "main", "module"],
    // This folder may be a link to a shared copy, from which ../main.js would be out of reach.
    symlinks: false,
  },
};
