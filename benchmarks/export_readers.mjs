// Runs speedscope's importer or Perfetto's trace processor without a browser, for exports.py.
// Usage: node export_readers.mjs speedscope|perfetto FOLDER FILE...
// Prints a line of JSON for each file: what that reader made of it.
import { readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { runInThisContext } from "node:vm";

const [reader, folder, ...files] = process.argv.slice(2);
const print = console.log;
const said = [];
console.log = () => {};
console.warn = console.error = (...words) => said.push(words.join(" "));

function found(pattern) {
  const path = readdirSync(folder, { recursive: true }).find((p) => pattern.test(basename(p)));
  if (!path) throw new Error(`${folder} has no file like ${pattern}`);
  return readFileSync(join(folder, path));
}

// The package is one minified app that exports nothing, so it is run as far as its importer.
function speedscope() {
  const app = found(/^speedscope-\w+\.js$/).toString();
  const entry = /async function ([\w$]+)\([\w,]+\)\{[^{}]+\.importProfilesFromArrayBuffer\([\w,]+\)\}/;
  const match = entry.exec(app);
  if (!match) throw new Error("this speedscope's importer was not found; 1.25.0 works");
  const nothing = () => {};
  Object.assign(globalThis, {
    window: globalThis,
    location: { hash: "", protocol: "file:" },
    matchMedia: () => ({ matches: false, addEventListener: nothing }),
    localStorage: {},
  });
  const upToEntry = app.slice(0, match.index + match[0].length);
  const load = runInThisContext(`${upToEntry};return ${match[1]}})()`);
  return async (name, bytes) => {
    const group = await load(name, new Uint8Array(bytes).buffer);
    if (!group) throw new Error("format not recognized");
    const stacks = [];
    for (const profile of group.profiles) {
      const names = [];
      profile.forEachCall(
        (node) => {
          names.push(node.frame.name);
          if (node.getSelfWeight()) stacks.push([[...names], node.getSelfWeight()]);
        },
        () => names.pop(),
      );
    }
    return { stacks };
  };
}

// Perfetto's worker speaks the protobuf messages of trace_processor.proto. These are their fields.
const RPC = { message: 1, method: 2, fatal: 5, data: 101, query: 103, appended: 201, rows: 203 };
const METHOD = { append: 1, finalize: 2, query: 3, reset: 11 };
const RESULT = { error: 2, batch: 3, strings: 5 };
const QUERIES = {
  problems: `select json_array(name, value) as row from stats
    where value and (severity != 'info' or name glob 'json*' or name glob '*slice*')`,
  slices: `select json_array(s.id, s.parent_id, p.pid, p.name, s.name, ts, dur) as row from slice s
    left join thread_track t on t.id = track_id left join thread using (utid)
    left join process p using (upid) order by s.id`,
  counters: `select json_array(p.name, t.name, ts, value) as row from counter c
    left join process_counter_track t on t.id = track_id left join process p using (upid)
    order by c.id`,
};

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const field = (tag, bytes) =>
  Buffer.concat([Buffer.from([...varint(tag * 8 + 2), ...varint(bytes.length)]), bytes]);

function within(messages, tag) {
  const values = [];
  for (const bytes of messages) {
    let at = 0;
    const next = () => {
      let value = 0;
      for (let scale = 1, more = true; more; scale *= 128) {
        value += (bytes[at] & 127) * scale;
        more = bytes[at++] > 127;
      }
      return value;
    };
    while (at < bytes.length) {
      const key = next();
      const length = key % 8 === 1 ? 8 : next();
      if (key % 8 === 0) continue;
      if (key === tag * 8 + 2) values.push(bytes.subarray(at, at + length));
      at += length;
    }
  }
  return values;
}

async function perfetto() {
  class XMLHttpRequest {
    open = (_, name) => (this.response = found(new RegExp(`^${basename(name)}$`)));
    send() {}
  }
  const worker = { location: { href: "file:///" } };
  const start = `(self, WorkerGlobalScope, XMLHttpRequest, process) => {${found(/^engine_bundle\.js$/)}\n}`;
  runInThisContext(start)(worker, Object, XMLHttpRequest);
  await new Promise(setImmediate);
  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes) };
  worker.onmessage({ data: port });

  function call(method, ...fields) {
    const request = Buffer.concat([Buffer.from([RPC.method * 8, method]), ...fields]);
    port.onmessage({ data: field(RPC.message, request) });
    const messages = within([Buffer.concat(replies.splice(0))], RPC.message);
    const results = [...within(messages, RPC.appended), ...within(messages, RPC.rows)];
    const errors = [...within(messages, RPC.fatal), ...within(results, RESULT.error)].join("");
    if (errors) throw new Error(errors);
    return within(within(results, RESULT.batch), RESULT.strings).join("").split("\0").slice(0, -1);
  }

  return (_, bytes) => {
    call(METHOD.reset);
    call(METHOD.append, field(RPC.data, bytes));
    call(METHOD.finalize);
    const ask = (sql) => call(METHOD.query, field(RPC.query, field(1, Buffer.from(sql))));
    const tables = Object.entries(QUERIES).map(([name, sql]) => [name, ask(sql).map((row) => JSON.parse(row))]);
    return Object.fromEntries(tables);
  };
}

const read = await { speedscope, perfetto }[reader]();
for (const file of files) {
  let result;
  try {
    result = await read(basename(file), readFileSync(file));
  } catch (error) {
    result = { error: String(error) };
  }
  print(JSON.stringify({ ...result, said: said.splice(0) }));
}
