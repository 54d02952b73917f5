// Type-checks the manual's TypeScript snippets against the built package, and follows its relative links.
// A fence may name its file, as in ```ts pipeline.ts, and a snippet on any page may then import that file.
import { spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import GithubSlugger from 'github-slugger';
import { marked } from 'marked';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const plainText = ({ tokens, text }) => tokens?.map(plainText).join('') ?? text;

function readPage(path) {
  const source = readFileSync(path, 'utf8');
  const page = { anchors: [], links: [], snippets: [] };
  const slugger = new GithubSlugger();
  let readTo = 0;
  void marked.walkTokens(marked.lexer(source), (token) => {
    if (token.type === 'heading') page.anchors.push(slugger.slug(plainText(token)));
    if (token.type === 'link' || token.type === 'image') page.links.push(token.href);
    if (token.type !== 'code' || !/^(ts|typescript)( |$)/.test(token.lang)) return;
    readTo = source.indexOf('```' + token.lang, readTo) + 1;
    const line = source.slice(0, readTo).split('\n').length;
    page.snippets.push({ path, line, name: token.lang.split(' ')[1], text: token.text });
  });
  return page;
}

function brokenLinks(pages) {
  return [...pages].flatMap(([path, { links }]) =>
    links
      .filter((href) => !URL.canParse(href))
      .flatMap((href) => {
        const [file, anchor] = href.split('#');
        const target = file ? join(dirname(path), file) : path;
        if (!existsSync(target)) return [`${path}: the link ${href} leads to no file.`];
        if (anchor && pages.get(target)?.anchors.includes(anchor) === false)
          return [`${path}: the link ${href} leads to no heading.`];
        return [];
      }),
  );
}

function typeErrors(snippets, above) {
  const project = join(above, 'project');
  mkdirSync(join(project, 'node_modules'), { recursive: true });
  symlinkSync(resolve('node_modules'), join(above, 'node_modules'), 'junction');
  symlinkSync(resolve('.'), join(project, 'node_modules/intentgate'), 'junction');
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  const tsconfig = { extends: resolve('examples/tsconfig.json'), include: ['*.ts'] };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify(tsconfig));

  const pageOf = new Map();
  for (const [index, { path, line, name = `snippet-${index}.ts`, text }] of snippets.entries()) {
    if (pageOf.has(name)) return [`${path}: ${pageOf.get(name)} already has a snippet named ${name}.`];
    pageOf.set(name, path);
    // Padded, so that the compiler's line numbers are those of the page.
    writeFileSync(join(project, name), '\n'.repeat(line) + text);
  }
  const tsc = [resolve('node_modules/typescript/bin/tsc'), '--pretty', 'false'];
  const { status, stdout, stderr } = spawnSync(process.execPath, tsc, { cwd: project, encoding: 'utf8' });
  return status === 0 ? [] : [(stdout + stderr).replaceAll(/^\S+\.ts(?=\()/gm, (name) => pageOf.get(name) ?? name)];
}

const paths = ['README.md', ...readdirSync('docs').map((name) => join('docs', name))];
const pages = new Map(paths.filter((path) => path.endsWith('.md')).map((path) => [path, readPage(path)]));
const snippets = [...pages.values()].flatMap((page) => page.snippets);
const folder = mkdtempSync(join(tmpdir(), 'intentgate-docs-'));
try {
  const faults = [...brokenLinks(pages), ...typeErrors(snippets, folder)];
  console.log(faults.join('\n') || `${snippets.length} snippets compile, and the links of ${pages.size} pages hold.`);
  if (faults.length > 0) process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true });
}
