// Drives one page in headless Chromium. Each line of stdin is a request in JSON, and is answered
// by a line on stdout. The arguments are the folder that holds playwright-core, and the browser.

import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [folder, executablePath] = process.argv.slice(2);

/** @type {typeof import("playwright-core")} */
const { chromium } = createRequire(join(folder, "/"))("playwright-core");

const browser = await chromium.launch({
	executablePath,
	// Chromium refuses to start as root with its sandbox on.
	chromiumSandbox: process.getuid?.() !== 0,
	args: [
		"--disable-gpu",
		"--disable-quic",
		"--no-first-run",
		"--disable-background-networking",
		"--disable-component-update",
		"--disable-sync",
		"--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE ::1",
	],
});
const context = await browser.newContext();
const page = await context.newPage();

/** @type {{ errors: string[], requests: string[] }} */
const log = { errors: [], requests: [] };
context.on("request", (request) => log.requests.push(request.url()));
context.on("weberror", (error) => log.errors.push(String(error.error())));
context.on("console", (message) => {
	if (message.type() === "error") log.errors.push(message.text());
});
context.on("dialog", (dialog) => {
	log.errors.push(`a dialog opened: ${dialog.message()}`);
	dialog.dismiss();
});

const actions = {
	/** @param {string} url */
	async open(url) {
		await page.goto(url);
	},
	/** @param {string} expression */
	evaluate: (expression) => page.evaluate(expression),
	/** @param {string} selector */
	click: (selector) => page.click(selector),
	/** @type {(x: number, y: number) => Promise<void>} */
	point: (x, y) => page.mouse.move(x, y),
	/** @type {(width: number, height: number) => Promise<void>} */
	resize: (width, height) => page.setViewportSize({ width, height }),
	/** @param {"light" | "dark"} colorScheme */
	scheme: (colorScheme) => page.emulateMedia({ colorScheme }),
	/** @param {string} path */
	async screenshot(path) {
		await page.screenshot({ path, fullPage: true });
	},
	log: () => log,
};

for await (const line of createInterface({ input: process.stdin })) {
	/** @type {[keyof typeof actions, unknown[]]} */
	const [action, parameters] = JSON.parse(line);
	try {
		const result = await Reflect.apply(actions[action], null, parameters);
		console.log(JSON.stringify({ Ok: result ?? null }));
	} catch (error) {
		console.log(JSON.stringify({ Err: String(error) }));
	}
}
await browser.close();
