// Builds dist/: ES modules for Node and bundlers, and dist/cjs for loaders that know only CommonJS, such as Jest's.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, posix, resolve } from 'node:path';
import { build } from 'rolldown';

const COMPILED = 'dist/compiled';
const CHUNKS = 'chunks/[name]-[hash].js';
const PGLITE = '@electric-sql/pglite';
const MODULES_ONLY = ['jose', 'sql-template-tag', 'uuid'];
/** Such a loader cannot run these as they are published. PGlite has CommonJS, but it calls import(). */
const COPIED_IN = [...MODULES_ONLY, PGLITE];

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const packages = Object.keys({ ...dependencies, ...peerDependencies });
const entries = ['index', ...readdirSync('src/entries').map((file) => `entries/${basename(file, '.ts')}`)];

function tsc(...args) {
  const options = {
    encoding: 'utf8',
    stdio: ['ignore', args.includes('--listFilesOnly') ? 'pipe' : 'inherit', 'inherit'],
  };
  return execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...args], options);
}

/** The declarations exist once, as CommonJS, which both kinds of module can import. So a type is the same in both. */
function shareDeclarations() {
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
  for (const entry of entries) {
    const target = posix.relative(posix.dirname(entry), `cjs/${entry}.js`);
    writeFileSync(`dist/${entry}.d.ts`, `export * from './${target}';\n`);
  }
}

/** Drops the declarations that no entry reaches, and lets the rest import types from ES modules under `node16`. */
function trimDeclarations() {
  const roots = entries.map((entry) => `dist/cjs/${entry}.d.ts`);
  const listed = tsc('--ignoreConfig', '--listFilesOnly', '--module', 'nodenext', ...roots);
  const reached = new Set(listed.split(/\r?\n/).map((path) => resolve(path)));
  const ofModules = new RegExp(`^import (?:type )?(.*) from '(${MODULES_ONLY.join('|')})';`, 'gm');
  const asType = (_line, names, from) =>
    `import type ${names.replaceAll('type ', '')} from '${from}' with { 'resolution-mode': 'import' };`;
  for (const name of readdirSync('dist/cjs', { recursive: true }).filter((name) => name.endsWith('.d.ts'))) {
    const path = resolve('dist/cjs', name);
    if (reached.has(path)) writeFileSync(path, readFileSync(path, 'utf8').replace(ofModules, asType));
    else rmSync(path);
  }
}

function bundling(names, external) {
  return {
    input: Object.fromEntries(names.map((name) => [name, `${COMPILED}/${name}.js`])),
    platform: 'node',
    tsconfig: false,
    external: (id) => external.some((name) => id === name || id.startsWith(`${name}/`)),
  };
}

/** Node takes longer to find and link some hundred small files than to run them. */
async function bundleModules() {
  await build({
    ...bundling([...entries, 'cli/main'], packages),
    output: { dir: 'dist', chunkFileNames: CHUNKS },
  });
}

async function bundleCommonJs() {
  const holdsPglite = ({ moduleIds }) => moduleIds.some((id) => id.includes('@electric-sql'));
  const external = packages.filter((name) => !COPIED_IN.includes(name));
  await build({
    ...bundling(entries, external),
    // PGlite finds its WebAssembly beside its code. That stays in its own package, whose version is therefore exact.
    transform: { define: { 'import.meta.url': 'pgliteUrl' } },
    checks: { eval: false },
    output: {
      dir: 'dist/cjs',
      format: 'cjs',
      chunkFileNames: CHUNKS,
      dynamicImportInCjs: false,
      strict: true,
      intro: (chunk) =>
        holdsPglite(chunk)
          ? `const pgliteUrl = require('node:url').pathToFileURL(require.resolve('${PGLITE}')).href;`
          : '',
    },
  });
}

function copyLicences() {
  mkdirSync('dist/cjs/licences');
  for (const name of COPIED_IN) {
    const file = readdirSync(`node_modules/${name}`).find((file) => file.startsWith('LICENSE'));
    copyFileSync(`node_modules/${name}/${file}`, `dist/cjs/licences/${basename(name)}.txt`);
  }
}

rmSync('dist', { recursive: true, force: true });
tsc('-p', 'tsconfig.build.json', '--outDir', COMPILED);
await bundleModules();
shareDeclarations();
trimDeclarations();
await bundleCommonJs();
copyLicences();
rmSync(COMPILED, { recursive: true });
