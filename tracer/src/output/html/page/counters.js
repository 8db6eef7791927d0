// A small chart for each counter.

/** @type {(value: number, counter: Counter) => string} */
function quantity(value, { unit, is_rate }) {
	if (is_rate && unit === "ns") return `${figure(value / 1e7)}%`;
	const [base, prefixes, name] =
		unit === "bytes"
			? [1024, [" ", " Ki", " Mi", " Gi", " Ti"], "B"]
			: [1000, ["", "k", "M", "G", "T"], unit === "count" ? "" : unit];
	const power = prefixes.findLastIndex(
		(_, at) => at === 0 || value >= base ** at,
	);
	const text = `${figure(value / base ** power)}${prefixes[power]}${name}`;
	return is_rate ? `${text}/s` : text;
}

for (const counter of data.counters) {
	const known = counter.values.filter((value) => value !== null);
	const max = Math.max(...known);
	const host = element("div", "", "chart");
	const caption = element("figcaption", counter.name);
	const card = element("figure", "");
	card.append(caption, host);
	byId("counters").append(card);
	/** @type {(values: Counter["values"], key: string) => import("echarts").LineSeriesOption} */
	const area = (values, key) => ({
		type: "line",
		silent: true,
		showSymbol: false,
		lineStyle: {
			color: colour("running"),
			width: key === "unknown" ? 0 : 1.25,
		},
		areaStyle: { color: fill(key), opacity: key === "unknown" ? 1 : 0.18 },
		data: steps(values),
	});
	const unknown = counter.values.map((value) => (value === null ? max : null));
	const [chart] = mount(host, () => [
		84,
		{
			grid: {
				left: 70,
				right: overhang,
				top: 8,
				bottom: 20,
				outerBoundsMode: "none",
			},
			xAxis: timeAxis(3),
			yAxis: {
				min: 0,
				max,
				interval: max,
				splitLine: { lineStyle: { color: colour("rule") } },
				axisLabel: {
					color: colour("muted"),
					fontSize: 11,
					/** @param {number} value */
					formatter: (value) => (value ? quantity(value, counter) : "0"),
				},
			},
			series: [area(unknown, "unknown"), area(counter.values, "running")],
		},
	]);
	explainColumns(chart, (column) => {
		const value = counter.values[column];
		const reading = value === null ? "not read" : quantity(value, counter);
		return [[`${counter.name}: ${reading}`], [counter.description]];
	});
}
