// Who waits for whom, and where.

/** @type {(chart: Chart, tell: (index: number, type?: string) => Line[]) => void} */
function explainItems(chart, tell) {
	/** @param {import("echarts").ECElementEvent} item */
	const pointer = (item) => /** @type {MouseEvent} */ (item.event?.event);
	chart.on("mousemove", (item) =>
		showTip(pointer(item), tell(item.dataIndex, item.dataType)),
	);
	chart.on("mouseout", (item) => showTip(pointer(item), []));
}

/** @type {(host: HTMLElement, links: Link[], key: string, verb: string) => void} */
function drawLinks(host, links, key, verb) {
	const waiters = [...new Set(links.map((link) => link.waiter))];
	const causes = [...new Set(links.map((link) => link.cause))];
	const names = [...waiters, ...causes];
	const [chart] = mount(host, (width) => {
		const margin = Math.min(width * 0.33, 180);
		return [
			Math.max(waiters.length, causes.length) * 30 + 70,
			{
				series: {
					type: "sankey",
					left: margin,
					right: margin,
					top: 10,
					bottom: 10,
					nodeWidth: 8,
					nodeGap: 15,
					layoutIterations: 0,
					draggable: false,
					emphasis: { focus: "adjacency" },
					lineStyle: { color: colour(key), opacity: 0.35 },
					label: {
						formatter: (node) => names[node.dataIndex],
						color: colour("text"),
						textBorderWidth: 0,
						width: margin - 8,
						overflow: "truncate",
					},
					data: names.map((_, at) => ({
						name: `node ${at}`,
						label: { position: at < waiters.length ? "left" : "right" },
						itemStyle: { color: colour(at < waiters.length ? key : "running") },
					})),
					links: links.map((link) => ({
						source: `node ${waiters.indexOf(link.waiter)}`,
						target: `node ${waiters.length + causes.indexOf(link.cause)}`,
						value: link.ns,
					})),
				},
			},
		];
	});
	explainItems(chart, (at, type) => {
		const side = at < waiters.length ? "waiter" : "cause";
		const shown =
			type === "edge"
				? [links[at]]
				: links.filter((link) => link[side] === names[at]);
		return shown.map((link) => [
			`${link.waiter} ${verb} ${link.cause}: ${link.time}`,
			"plain",
		]);
	});
}

/** @param {HTMLElement} host */
function drawFlame(host) {
	const ROW = 19;
	let { frames } = data.flames[0];
	let focus = frames[0];
	let shown = frames;
	const [chart, redraw] = mount(host, (width) => {
		/** @param {number} ns */
		const x = (ns) =>
			Math.max(Math.min((ns - focus.start) / focus.ns, 1), 0) * width;
		shown = frames.filter(({ start, ns }) => x(start + ns) - x(start) > 1);
		const fills = new Map(shown.map(({ kind }) => [kind, colour(kind)]));
		const ink = colour("text");
		/** @type {Draw} */
		const renderItem = ({ dataIndex }) => {
			const { depth, start, ns, kind, name } = shown[dataIndex];
			const room = x(start + ns) - x(start) - 1;
			return {
				type: "rect",
				shape: {
					x: x(start),
					y: depth * ROW,
					width: Math.max(room, 1),
					height: ROW - 1,
					r: 2,
				},
				style: { fill: fills.get(kind) },
				emphasis: { style: { fill: fills.get(kind), stroke: ink } },
				textConfig: { position: "insideLeft", distance: 4 },
				textContent: {
					type: "text",
					style: {
						text: room > 28 ? name : "",
						fill: ink,
						width: room - 8,
						overflow: "truncate",
					},
				},
			};
		};
		return [
			(Math.max(...shown.map((frame) => frame.depth)) + 1) * ROW,
			{
				series: {
					type: "custom",
					coordinateSystem: "none",
					progressive: 0,
					renderItem,
					data: shown.map((frame) => frame.ns),
				},
			},
		];
	});
	explainItems(chart, (at) => {
		const { name, time, ns } = shown[at];
		return [[name], [`${time}, ${figure((100 * ns) / frames[0].ns)}% of all`]];
	});
	chart.on("click", ({ dataIndex }) => {
		focus = shown[dataIndex];
		redraw();
	});
	const buttons = [...byId("views").children];
	buttons.forEach((button, view) => {
		button.ariaPressed = String(view === 0);
		button.addEventListener("click", () => {
			for (const other of buttons) other.ariaPressed = String(other === button);
			frames = data.flames[view].frames;
			focus = frames[0];
			redraw();
		});
	});
}

if (byId("holders"))
	drawLinks(byId("holders"), data.holders, "waiting", "waited behind");
if (byId("wakers"))
	drawLinks(byId("wakers"), data.wakers, "other", "was blocked until woken by");
if (byId("flame")) drawFlame(byId("flame"));
document.body.dataset.drawn = "true";
