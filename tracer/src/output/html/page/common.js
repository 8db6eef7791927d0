// What the charts share. Names reach the page only as canvas text or as `textContent`.
// biome-ignore-all lint/correctness/noUnusedVariables: the scripts after this one use them

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");

/** Where each column starts, and then where the last ends, as offsets into the trace. */
const edges = [...data.gaps.keys()]
	.map((column) => data.from_ns + column * data.column_ns)
	.concat(data.from_ns + data.duration_ns);

/** @param {string} id */
function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {(tag: string, text: string, className?: string) => HTMLElement} */
const element = (tag, textContent, className = "") =>
	Object.assign(document.createElement(tag), { textContent, className });

/** @param {string} name */
const colour = (name) =>
	getComputedStyle(document.body).getPropertyValue(`--${name}`);

/**
 * Unknown time is hatched, so that it never looks like rest.
 * @param {string} key
 */
function fill(key) {
	if (key !== "unknown" && key !== "uncharted") return colour(key);
	const image = document.createElement("canvas");
	image.width = image.height = 6;
	const pen = /** @type {CanvasRenderingContext2D} */ (image.getContext("2d"));
	pen.fillStyle = colour("hatch");
	for (let at = 0; at < (key === "unknown" ? 6 : 1); at++) {
		pen.fillRect(at, 5 - at, 1, 1);
	}
	return { image, repeat: /** @type {const} */ ("repeat") };
}

/** @param {number} value */
const figure = (value) =>
	value.toLocaleString("en", { maximumSignificantDigits: 3 });

/**
 * An offset that `--from` accepts, fine enough to tell columns apart.
 * @param {number} ns
 */
function offset(ns) {
	const [unit, power] = edges[edges.length - 1] < 1e9 ? ["ms", 6] : ["s", 9];
	const places = Math.ceil(power - Math.log10(data.column_ns) + 0.5);
	return `${Number((ns / 10 ** power).toFixed(Math.max(places, 0)))}${unit}`;
}

/**
 * A value for each column, as the points of a stepped line.
 * @param {(number | null)[]} values
 */
const steps = (values) =>
	values.flatMap((value, column) => [
		[edges[column], value],
		[edges[column + 1], value],
	]);

/** The room to the right of a plot, for half of a label that stands at its very end. */
const overhang = Math.max(...edges.map((ns) => offset(ns).length), 2) * 4;

/** @type {(event: MouseEvent, lines: Line[]) => void} */
function showTip(event, lines) {
	const tip = byId("tip");
	tip.replaceChildren(...lines.map(([text, key]) => element("div", text, key)));
	tip.hidden = lines.length === 0;
	const room = document.documentElement.clientWidth - tip.offsetWidth - 4;
	const isLow = event.clientY + tip.offsetHeight + 20 > innerHeight;
	const top = event.clientY + (isLow ? -tip.offsetHeight - 12 : 16);
	tip.style.left = `${Math.min(event.clientX + 14, room)}px`;
	tip.style.top = `${top}px`;
}

/**
 * Draws a chart, and again when its width or the colour scheme changes.
 * @type {(host: HTMLElement, describe: (width: number) => [height: number, Option]) => [Chart, () => void]}
 */
function mount(host, describe) {
	const chart = echarts.init(host, null, { height: 1 });
	let width = 0;
	const draw = () => {
		// ECharts fails on a plot without width, as in a collapsed frame.
		width = Math.max(host.clientWidth, 240);
		const [height, option] = describe(width);
		const { fontFamily } = getComputedStyle(host);
		chart.clear();
		chart.resize({ width, height });
		chart.setOption({ animation: false, textStyle: { fontFamily }, ...option });
	};
	draw();
	addEventListener("resize", () => host.clientWidth !== width && draw());
	matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
	host.addEventListener("pointerleave", (event) => showTip(event, []));
	return [chart, draw];
}

/** @returns {import("echarts").XAXisComponentOption} */
const timeAxis = (splitNumber = innerWidth < 700 ? 3 : 10) => ({
	type: "value",
	min: edges[0],
	max: edges[edges.length - 1],
	splitNumber,
	splitLine: { show: false },
	axisLine: { show: false },
	axisTick: { show: false },
	axisLabel: {
		formatter: offset,
		color: colour("muted"),
		fontSize: 11,
		margin: 5,
		showMaxLabel: false,
		showMinLabel: edges[0] === 0,
		hideOverlap: true,
	},
});

/**
 * The column and the vertical value under the pointer, if it is on the plot.
 * @type {(chart: Chart, event: MouseEvent) => [column: number, y: number] | undefined}
 */
function locate(chart, event) {
	const box = chart.getDom().getBoundingClientRect();
	const pixel = [event.clientX - box.left, event.clientY - box.top];
	if (!chart.containPixel("grid", pixel)) return;
	const [ns, y] = chart.convertFromPixel("grid", pixel);
	const column = Math.floor((ns - edges[0]) / data.column_ns);
	return [Math.max(Math.min(column, edges.length - 2), 0), y];
}

/** @type {(chart: Chart, tell: (column: number, y: number) => Line[]) => void} */
function explainColumns(chart, tell) {
	chart.getDom().addEventListener("pointermove", (event) => {
		const place = locate(chart, event);
		if (!place) return showTip(event, []);
		const [from, to] = edges.slice(place[0]).map(offset);
		/** @type {Line[]} */
		const loss = data.gaps[place[0]]
			? [["events were lost in a gap", "unknown"]]
			: [];
		showTip(event, [...tell(...place), ...loss, [`${from} to ${to}`, "when"]]);
	});
}
