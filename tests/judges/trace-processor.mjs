// Connects stdin and stdout to the RPC stream of Perfetto's trace processor.
// The argument is the folder of its WebAssembly build, which was made to be a Web Worker.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";

/**
 * @template T
 * @typedef {{ onmessage?: (message: { data: T }) => void }} Receiver
 */
/** @typedef {Receiver<Uint8Array> & { postMessage: (reply: Uint8Array) => void }} Port */

const folder = process.argv[2];

/** @type {Receiver<Port> & { location: { href: string } }} */
const worker = { location: { href: "" } };

/** @type {Port} */
const port = { postMessage: (reply) => process.stdout.write(reply) };

const workerGlobals = {
	self: worker,
	WorkerGlobalScope: Object,
	process: undefined,
	// Its warnings are progress, and a crash repeats them.
	console: { log: console.error, error: console.error, warn() {} },
	// Its one request is for the module.
	XMLHttpRequest: class {
		response = readFileSync(join(folder, "trace_processor.wasm"));
		open() {}
		send() {}
	},
};

// Only the 32-bit module is there, whatever this Node.js supports.
const source = readFileSync(
	join(folder, "engine_bundle.node.js"),
	"utf8",
).replace("= hasMemory64Support()", "= false");
const start = new Function(...Object.keys(workerGlobals), source);
start(...Object.values(workerGlobals));
await setImmediate();

worker.onmessage?.({ data: port });
for await (const data of process.stdin) {
	port.onmessage?.({ data });
}
