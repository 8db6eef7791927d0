// The charts that share one axis of time: threads, CPUs and load.

/** Thinner rows have no room for a queue's lane: the colours would blend. */
const LANE_PITCH = 8;

const labelWidth = () => (innerWidth < 700 ? 96 : 184);

/**
 * Whole pixels are crisp, but in a narrow window they would swallow columns.
 * @param {number} x
 */
const snap = (x) => (innerWidth < 800 ? x : Math.round(x));

/** @type {(height: number, top?: number) => Option["grid"]} */
const plot = (height, top = 6) => ({
	left: labelWidth(),
	right: overhang,
	top,
	height,
	outerBoundsMode: "none",
});

/** @type {(count: number, label: (row: number) => string, interval: number) => import("echarts").YAXisComponentOption} */
const rowAxis = (count, label, interval) => ({
	type: "category",
	data: [...Array(count).keys()],
	axisLine: { show: false },
	axisTick: { show: false },
	axisLabel: {
		formatter: (row) => label(Number(row)),
		interval,
		color: colour("text"),
		width: labelWidth() - 10,
		overflow: "truncate",
	},
});

/** @type {(renderItem: Draw, data: number[][]) => import("echarts").CustomSeriesOption} */
const drawn = (renderItem, data) => ({
	type: "custom",
	silent: true,
	progressive: 0,
	renderItem,
	data,
});

/**
 * The outline of a band that lies between two heights in each column.
 * @type {(xs: number[], lower: number[], upper: number[]) => number[][]}
 */
function band(xs, lower, upper) {
	/** @param {number[]} ys */
	const side = (ys) =>
		ys.flatMap((y, at) => [
			...(y === ys[at - 1] ? [] : [[xs[at], y]]),
			...(y === ys[at + 1] ? [] : [[xs[at + 1], y]]),
		]);
	return side(upper).concat(side(lower).reverse());
}

/**
 * Each row stacks the shares of its time. A queue has a lane of its own beneath, which is full at
 * one thread, and unknown in a gap.
 * @type {(strips: Strips) => Draw}
 */
function stripDrawer({ layers, rows }) {
	const fills = layers.map(({ key }) => fill(key));
	const hatching = fill("unknown");
	const queue = layers.findIndex(({ key }) => key === "queued");
	return ({ dataIndex }, api) => {
		const pitch = /** @type {number[]} */ (api.size?.([0, 1]) ?? [])[1];
		const height = Math.round(pitch - Math.floor(pitch / 6));
		const top = Math.round(api.coord([0, dataIndex])[1] - height / 2);
		const lane = queue < 0 || pitch < LANE_PITCH ? 0 : Math.round(height * 0.3);
		const floor = data.gaps.map(() => top + height - lane);
		const xs = edges.map((ns) => snap(api.coord([ns, 0])[0]));
		/** @type {(base: number[], rises: number[], paint: unknown) => [number[], Shape]} */
		const stack = (base, rises, paint) => {
			const level = base.map((y, at) => y - rises[at]);
			const style = { fill: /** @type {string} */ (paint) };
			return [
				level,
				{ type: "polygon", shape: { points: band(xs, base, level) }, style },
			];
		};
		let level = floor;
		const children = [
			stack(
				floor,
				data.gaps.map((gap) => -gap * lane),
				hatching,
			)[1],
		];
		rows[dataIndex].values.forEach((values, layer) => {
			const rises = values.map((value) =>
				layer === queue
					? -lane * Math.min(value / 100, 1)
					: ((height - lane) * value) / 1000,
			);
			[level, children[layer + 1]] = stack(
				layer === queue ? floor : level,
				rises,
				fills[layer],
			);
		});
		return { type: "group", children };
	};
}

/** @type {(layers: Strips["layers"], values: number[][], column: number, show: (value: number, key: string) => string) => Line[]} */
const layerLines = (layers, values, column, show) =>
	layers.flatMap(({ key, label }, layer) => {
		const value = values[layer][column];
		return value ? [[`${show(value, key)} ${label}`, key]] : [];
	});

/** @type {(host: HTMLElement, strips: Strips) => Chart} */
function drawStrips(host, strips) {
	const { layers, rows } = strips;
	const tallest = rows.length < 5 ? 36 : 24;
	const pitch = Math.max(Math.min(Math.floor(600 / rows.length), tallest), 2);
	if (pitch < LANE_PITCH)
		host.parentElement?.querySelector(".queued")?.remove();
	const height = pitch * rows.length;
	const items = rows.map((_, row) => [edges[0], row]);
	const [chart] = mount(host, () => [
		height + 26,
		{
			grid: plot(height),
			xAxis: timeAxis(),
			yAxis: {
				...rowAxis(
					rows.length,
					(row) => rows[row].label,
					pitch < 16 ? 2 ** Math.ceil(Math.log2(24 / pitch)) - 1 : 0,
				),
				inverse: true,
			},
			series: drawn(stripDrawer(strips), items),
		},
	]);
	/** @type {(value: number, key: string) => string} */
	const show = (value, key) => {
		if (key === "queued") return value > 1 ? figure(value / 100) : "≤0.01";
		return value > 1 ? `${figure(value / 10)}%` : "≤0.1%";
	};
	explainColumns(chart, (column, y) => {
		const { label, values } = rows[y] ?? rows[rows.length - 1];
		const lines = layerLines(layers, values, column, show);
		return [
			[label],
			...(lines.length ? lines : [/** @type {Line} */ (["not in the trace"])]),
		];
	});
	return chart;
}

/**
 * The scale suits the known states. In a gap all threads are unknown, and the hatching runs off it.
 * @param {HTMLElement} host
 */
function drawLoad(host) {
	const { layers, rows } = data.load;
	const { label, values } = rows[0];
	const known = values.filter((_, layer) => layers[layer].key !== "unknown");
	/** @param {number[][]} stack */
	const heights = (stack) =>
		data.gaps.map((_, at) => stack.reduce((sum, it) => sum + it[at], 0) / 1000);
	// Rounding can add a few thousandths to a whole thread.
	const max = Math.max(Math.ceil(Math.max(...heights(known)) - 0.005), 1);
	/**
	 * Each stands on the axis, behind those below it. ECharts leaves slivers between stacked steps.
	 * @type {(layer: { key: string }, at: number) => import("echarts").LineSeriesOption}
	 */
	const area = ({ key }, at) => ({
		type: "line",
		silent: true,
		showSymbol: false,
		lineStyle: { width: 0 },
		areaStyle: { color: fill(key), opacity: 1 },
		data: steps(heights(values.slice(0, at + 1))),
	});
	const [chart] = mount(host, () => [
		116,
		{
			grid: plot(88, 8),
			xAxis: timeAxis(),
			yAxis: {
				max,
				interval: max,
				axisLabel: { color: colour("text"), formatter: figure },
				splitLine: { lineStyle: { color: colour("rule") } },
			},
			series: layers.map(area).reverse(),
		},
	]);
	/** @param {number} value */
	const show = (value) => (value > 1 ? figure(value / 1000) : "≤0.001");
	explainColumns(chart, (column) => [
		[label],
		...layerLines(layers, values, column, show),
	]);
	return chart;
}

/**
 * Follows the pointer with a line, and turns a drag into a command.
 * @type {(chart: Chart, rows?: Strips["rows"]) => void}
 */
function followPointer(chart, rows) {
	const host = chart.getDom();
	/** @type {(id: string, from: number, to: number) => void} */
	const mark = (id, from, to) => {
		const [left, right] = [from, to].map((at) =>
			chart.convertToPixel({ xAxisIndex: 0 }, edges[at]),
		);
		Object.assign(byId(id).style, {
			left: `${left}px`,
			width: `${right - left}px`,
		});
		byId(id).hidden = false;
	};
	/** @type {ReturnType<typeof locate>} */
	let anchor;
	/** @param {PointerEvent} event */
	const follow = (event) => {
		const place = locate(chart, event);
		byId("cursor").hidden = true;
		if (!place) return;
		mark("cursor", place[0], place[0] + 1);
		if (event.type === "pointerdown") anchor = place;
		if (!anchor || !event.buttons) return;
		const [from, to] = [
			Math.min(anchor[0], place[0]),
			Math.max(anchor[0], place[0]) + 1,
		];
		mark("selection", from, to);
		const thread = rows?.[anchor[1]]?.tid ?? [];
		const stretch = `--from ${offset(edges[from])} --to ${offset(edges[to])}`;
		const words = ["schedtrace why", data.file, thread, stretch].flat();
		byId("command").replaceChildren(element("code", words.join(" ")));
	};
	for (const type of /** @type {const} */ ([
		"pointerdown",
		"pointermove",
		"pointerleave",
	])) {
		host.addEventListener(type, follow);
	}
}

if (byId("threads"))
	followPointer(drawStrips(byId("threads"), data.threads), data.threads.rows);
if (byId("cpus")) followPointer(drawStrips(byId("cpus"), data.cpus));
if (byId("load")) followPointer(drawLoad(byId("load")));
addEventListener("resize", () =>
	byId("selection")?.toggleAttribute("hidden", true),
);
